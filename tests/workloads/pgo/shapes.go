// Only a profile can tell that the interface nearly always holds a square, and that blend, which is
// too large to be inlined otherwise, is worth it.
package main

type shape interface{ area(scale uint64) uint64 }

type square struct{ side uint64 }
type circle struct{ radius uint64 }

func (s *square) area(scale uint64) uint64 {
	for i := uint64(0); i < 8; i++ {
		scale = scale*s.side + i
	}
	return scale
}

func (c *circle) area(scale uint64) uint64 { return 3 * c.radius * c.radius * scale }

func blend(v uint64) uint64 {
	v = (v^v>>31)*3 + (v^v>>7)*5 + (v^v>>3)*7
	v = (v^v>>29)*9 + (v^v>>9)*11 + (v^v>>5)*13
	v = (v^v>>27)*15 + (v^v>>11)*17 + (v^v>>2)*19
	v = (v^v>>25)*21 + (v^v>>13)*23 + (v^v>>4)*25
	return v
}

var shapes = []shape{&square{3}, &circle{2}}

//go:noinline
func total(rounds uint64) (sum uint64) {
	for i := uint64(1); i < rounds; i++ {
		s := shapes[0]
		if i%1000 == 0 {
			s = shapes[1]
		}
		sum = s.area(sum)
		sum = blend(sum)
	}
	return sum
}

func main() { println(total(20_000_000)) }
