// Tests find lines by their comments.
mod shop {
    pub struct Till(pub u64);

    impl Till {
        #[inline(always)]
        pub fn ring(&mut self, price: u64) {
            self.0 = self.0.rotate_left(7) ^ price; // ring works
        }
    }

    #[inline(never)]
    pub fn visit(till: &mut Till, rounds: usize) {
        for price in 0..rounds {
            till.ring(price as u64); // visit calls
        }
    }
}

fn main() {
    let mut till = shop::Till(1);
    shop::visit(&mut till, std::env::args().count());
    println!("{}", till.0);
}
