package demo;

import java.util.function.LongUnaryOperator;

// Runs known call chains, each in a thread of its own, for a given CPU time. Then it prints a line,
// and lives on until its input ends. Arguments: the library of chains.c, and milliseconds.
public class Chains {
    static volatile long sink;
    static volatile int rounds = 250;

    static native long cpuMilliseconds();

    static native long outward(long x);

    static long leaf(long x) {
        for (long i = 0; i < rounds; i++) x = x * 31 + (x >>> 7); // leaf
        return x;
    }

    static long inner(long x) {
        return leaf(x) + 1; // inner
    }

    static long middle(long x) {
        return inner(x) + 2; // middle
    }

    static long outer(long x) {
        return middle(x) + 3; // outer
    }

    static long recurse(long x, int depth) {
        return depth == 0 ? leaf(x) : recurse(x, depth - 1) + 1;
    }

    // Compiled code passes some of these on the stack, so its adapters move them.
    static long wide(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
        return leaf(a + b + c + d + e + f + g + h + i);
    }

    static long inward(long x) {
        return leaf(x);
    }

    static final LongUnaryOperator LAMBDA = x -> leaf(x);

    interface Shape {
        long area(long x);
    }

    static class Round implements Shape {
        public long area(long x) {
            return leaf(x);
        }
    }

    static class Square implements Shape {
        public long area(long x) {
            return leaf(x + 1);
        }
    }

    static class Größe𝒳 implements Shape {
        public long area(long x) {
            return leaf(x + 2);
        }
    }

    static final Shape[] SHAPES = {new Round(), new Square(), new Größe𝒳()};

    static long enter(int chain, long x, int turn) {
        switch (chain) {
            case 0: return outer(x);
            case 1: return recurse(x, 5);
            case 2: return wide(x, 1, 2, 3, 4, 5, 6, 7, 8);
            case 3: return outward(x);
            case 4: return LAMBDA.applyAsLong(x);
            default: return SHAPES[turn % 3].area(x);
        }
    }

    static void batch(int chain) {
        for (int turn = 0; turn < 100; turn++) sink = enter(chain, sink, turn);
    }

    static class Worker extends Thread {
        final int chain;
        final long milliseconds;

        Worker(String name, int chain, long milliseconds) {
            super(name);
            this.chain = chain;
            this.milliseconds = milliseconds;
        }

        public void run() {
            while (cpuMilliseconds() < milliseconds) batch(chain);
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        String[] names = {"plain", "recursion", "wide", "jni", "lambda", "virtual"};
        for (int chain = 0; chain < names.length; chain++) {
            for (int turn = 0; turn < 3; turn++) enter(chain, 0, turn); // Loads and links.
        }
        for (int chain = 0; chain < names.length; chain++) {
            Thread worker = new Worker(names[chain], chain, Long.parseLong(arguments[1]));
            worker.start();
            worker.join();
        }
        System.out.println("done");
        System.in.read();
    }
}
