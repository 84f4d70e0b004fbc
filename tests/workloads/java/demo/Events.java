package demo;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.concurrent.locks.LockSupport;

// What takes a thread through stubs and into the JVM, each in a thread of its own. The arguments
// are as for Chains.
public class Events {
    static volatile Object sink;
    static volatile int size = 4096;
    static MethodHandle handle;

    static void allocate() {
        sink = new long[size * 64];
    }

    static void copy() {
        System.arraycopy(FROM, 0, TO, 0, size * 8);
    }

    static final byte[] FROM = new byte[65536], TO = new byte[65536];

    static void fail() {
        throw new IllegalStateException();
    }

    static void target() {
        Chains.sink = Chains.leaf(Chains.sink);
    }

    static void act(String name) {
        try {
            switch (name) {
                case "allocate" -> allocate();
                case "copy" -> copy();
                case "fail" -> fail();
                default -> handle.invokeExact();
            }
        } catch (Throwable expected) {
            sink = expected;
        }
    }

    static void work(String name, long milliseconds) {
        long start = Chains.cpuMilliseconds();
        while (Chains.cpuMilliseconds() < start + milliseconds) {
            for (int i = 0; i < 50; i++) act(name);
        }
    }

    // The frames of this method are in the heap until the thread returns to them.
    static void resume(long milliseconds, int depth) {
        if (depth > 0) {
            resume(milliseconds, depth - 1);
        } else {
            LockSupport.parkNanos(1_000_000);
            work("target", milliseconds);
        }
    }

    static void inVirtualThread(Runnable task) throws Exception {
        var start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        ((Thread) start.invoke(null, task)).join();
    }

    static void fresh(long milliseconds) {
        work("target", milliseconds);
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        long milliseconds = Long.parseLong(arguments[1]);
        MethodType type = MethodType.methodType(void.class);
        handle = MethodHandles.lookup().findStatic(Events.class, "target", type);
        for (String name : new String[] {"allocate", "copy", "fail", "target"}) {
            Thread thread = new Thread(() -> work(name, milliseconds), name);
            thread.start();
            thread.join();
        }
        if (Runtime.version().feature() >= 21) {
            inVirtualThread(() -> fresh(milliseconds));
            inVirtualThread(() -> resume(milliseconds, 10));
        }
        System.out.println("done");
        System.in.read();
    }
}
