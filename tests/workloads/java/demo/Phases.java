package demo;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

// Each line of input is a digit N. It runs a class PhaseN, in a thread of that name, after
// unloading the one before. They differ only in name, so each tends to take the last one's place.
public class Phases {
    static class Loader extends ClassLoader {
        Runnable define(String name) throws Exception {
            byte[] bytes = Phases.class.getResourceAsStream("Phase0.class").readAllBytes();
            String text = new String(bytes, StandardCharsets.ISO_8859_1).replace("Phase0", name);
            bytes = text.getBytes(StandardCharsets.ISO_8859_1);
            var constructor = defineClass(null, bytes, 0, bytes.length).getDeclaredConstructor();
            constructor.setAccessible(true);
            return (Runnable) constructor.newInstance();
        }
    }

    static Runnable phase;

    static void work() {
        while (Chains.cpuMilliseconds() < 60) phase.run();
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line, last = ""; (line = input.readLine()) != null; last = line) {
            if (!line.equals(last)) {
                phase = null;
                for (int i = 0; i < 3; i++) System.gc();
                phase = new Loader().define("Phase" + line);
            }
            Thread thread = new Thread(Phases::work, "Phase" + line);
            thread.start();
            thread.join();
            System.out.println("done");
        }
    }
}

class Phase0 implements Runnable {
    volatile long sink;

    public void run() {
        for (int i = 0; i < 1000; i++) sink += i;
    }
}
