"""Holds 1 GiB on the first NVIDIA GPU and keeps it busy, until its input ends.

It needs only the driver, which compiles the kernel.
"""

import ctypes
import select
import sys

BYTES = 1 << 30

# Each thread does a million multiply-adds of 32-bit floats, and stores the result.
KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 out) {
    .reg .pred again;
    .reg .u32 turns;
    .reg .f32 value;
    .reg .u64 address;
    ld.param.u64 address, [out];
    cvta.to.global.u64 address, address;
    mov.u32 turns, %tid.x;
    cvt.rn.f32.u32 value, turns;
more:
    fma.rn.f32 value, value, 0f3F7FFFF0, 0f3F800000;
    add.u32 turns, turns, 1;
    setp.lt.u32 again, turns, 1000000;
    @again bra more;
    st.global.f32 [address], value;
    ret;
}
"""


def main() -> None:
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cuda, name)(*arguments):
            sys.exit(f"{name} failed with status {status}")

    device, memory = ctypes.c_int(), ctypes.c_uint64()
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(BYTES))
    call("cuModuleLoadData", ctypes.byref(module), KERNEL)
    call("cuModuleGetFunction", ctypes.byref(kernel), module, b"spin")
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        call("cuLaunchKernel", kernel, 2048, 1, 1, 256, 1, 1, 0, None, parameters, None)
        call("cuCtxSynchronize")


if __name__ == "__main__":
    main()
