// Spends its time in Main > Outer > Middle > Inner, for as many milliseconds of CPU as it is told.
using System;
using System.Runtime.CompilerServices;

namespace Shop;

static class Chain
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Inner(int rounds)
    {
        int sum = 0;
        for (int i = 0; i < rounds; i++)
            sum = sum * 31 + i;
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Middle<T>(T unused, int rounds) => Inner(rounds) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Outer(int milliseconds)
    {
        while (Environment.CpuUsage.UserTime.TotalMilliseconds < milliseconds)
            Middle("", 1000000);
    }

    static void Main(string[] arguments) => Outer(int.Parse(arguments[0]));
}
