// The part of NVIDIA's driver that minnn, numba-cuda and cuda.core call, over the host's memory.
// Every call finishes before it returns, and threads run one at a time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "machine.h"

enum {
    SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201, ILLEGAL_STATE = 401, NOT_FOUND = 500, NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901,
};
#define MEMORY_BYTES (4ull << 30)
#define PAGE 4096

// What tests and measurements read.
s64 kernel_nanoseconds, kernel_launches, graph_launches, bytes_in_use;

u8 *arena, *allocated;
_Alignas(16) u8 shared[SHARED_BYTES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// The device and its one context, which each host thread must make current for itself

static int context;
static _Thread_local void *contexts[64];
static _Thread_local int depth;
static int failure;  // after a kernel's fault every call fails, as on a GPU

#define CHECK(call) \
    do { int status = (call); if (status) return status; } while (0)

static int ready(void) { return contexts[depth] ? failure : INVALID_CONTEXT; }

static void *reserve(u64 bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
}

// The caller is a Python process, so the translator can be started from here.
static int start_translator(void) {
    int (*acquire)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    void (*release)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    int (*run)(const char *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleString");
    int state = acquire(), failed = run("__import__('soft_gpu.loader').loader.install()");
    release(state);
    return failed ? ILLEGAL_STATE : SUCCESS;
}

int cuInit(u32 flags) {
    if (arena) return SUCCESS;
    arena = reserve(ARENA_BYTES), allocated = reserve(ARENA_BYTES);
    return arena == MAP_FAILED || allocated == MAP_FAILED ? OUT_OF_MEMORY : start_translator();
}

static int setting(const char *name, int otherwise) {
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    int capability = setting("SOFT_GPU_CAPABILITY", 75);
    switch (attribute) {
        case 1: *value = 1024; break;  // threads in a block
        case 8: *value = SHARED_BYTES; break;
        case 10: *value = 32; break;  // threads in a warp
        case 16: *value = 1; break;   // multiprocessors
        case 75: *value = capability / 10; break;
        case 76: *value = capability % 10; break;
        default: *value = 0;
    }
    return SUCCESS;
}

int cuDriverGetVersion(int *version) { *version = 13000; return SUCCESS; }
int cuDeviceGetCount(int *count) { *count = 1; return SUCCESS; }
int cuDeviceGet(int *device, int number) { *device = 0; return number ? INVALID_DEVICE : SUCCESS; }
int cuDeviceGetName(char *name, int room) { strncpy(name, "Software GPU", room); return SUCCESS; }
int cuDeviceGetUuid(char *uuid) { memset(uuid, 1, 16); return SUCCESS; }
int cuDevicePrimaryCtxRetain(void **out) { *out = &context; return SUCCESS; }
int cuDevicePrimaryCtxRelease(void) { return SUCCESS; }
int cuCtxGetCurrent(void **out) { *out = contexts[depth]; return SUCCESS; }
int cuCtxSetCurrent(void *chosen) { contexts[depth] = chosen; return SUCCESS; }
int cuCtxPushCurrent(void *chosen) { contexts[++depth] = chosen; return SUCCESS; }
int cuCtxGetDevice(int *device) { *device = 0; return ready(); }

int cuCtxPopCurrent(void **out) {
    if (!contexts[depth]) return INVALID_CONTEXT;
    if (out) *out = contexts[depth];
    if (depth) depth--; else contexts[0] = NULL;
    return SUCCESS;
}

int cuGetErrorName(int error, const char **name) {
    switch (error) {
#define NAME(code) case code: *name = "CUDA_ERROR_" #code; return SUCCESS;
        NAME(INVALID_VALUE) NAME(OUT_OF_MEMORY) NAME(INVALID_IMAGE) NAME(INVALID_CONTEXT)
        NAME(ILLEGAL_ADDRESS) NAME(MISALIGNED_ADDRESS) NAME(LAUNCH_FAILED) NAME(NOT_SUPPORTED)
        default: *name = "CUDA_ERROR_UNKNOWN"; return SUCCESS;
    }
}
int cuGetErrorString(int error, const char **text) { return cuGetErrorName(error, text); }

// Streams and captures

typedef struct Launch {
    const Kernel *kernel;
    u32 grid[3], block[3];
    void **arguments;
    struct Launch *next;
} Launch;

static _Thread_local struct { void *stream; Launch *first, **end; bool spoiled; } capture;

// A call that waits, allocates, frees, loads or copies spoils a capture.
static int outside_capture(void) {
    if (!capture.stream) return ready();
    capture.spoiled = true;
    return CAPTURE_UNSUPPORTED;
}

int cuStreamCreate(void **stream) { *stream = malloc(1); return ready(); }
int cuStreamCreateWithPriority(void **stream) { return cuStreamCreate(stream); }
int cuCtxGetStreamPriorityRange(int *least, int *most) { *least = *most = 0; return ready(); }
int cuStreamGetCtx(void *stream, void **out) { *out = &context; return ready(); }
int cuStreamDestroy(void *stream) { free(stream); return SUCCESS; }
int cuStreamSynchronize(void) { return outside_capture(); }
int cuCtxSynchronize(void) { return outside_capture(); }

int cuStreamBeginCapture(void *stream) {
    CHECK(outside_capture());
    if ((u64)stream < 3) return CAPTURE_UNSUPPORTED;  // the default streams
    capture.stream = stream, capture.spoiled = false;
    capture.first = NULL, capture.end = &capture.first;
    return SUCCESS;
}

int cuStreamEndCapture(void *stream, Launch **graph) {
    if (!stream || stream != capture.stream) return ILLEGAL_STATE;
    capture.stream = NULL, *graph = capture.first;
    return capture.spoiled ? CAPTURE_INVALIDATED : SUCCESS;
}

// Memory. No address is used twice, so a pointer to freed memory stays illegal.

int cuMemAlloc(u64 *address, u64 bytes) {
    static u64 top;
    CHECK(outside_capture());
    if (!bytes) return INVALID_VALUE;
    if (bytes_in_use + bytes > MEMORY_BYTES) return OUT_OF_MEMORY;
    u64 room = (bytes / PAGE + 2) * PAGE;  // with a gap before the next
    u64 offset = __atomic_fetch_add(&top, room, __ATOMIC_RELAXED);
    if (offset + room > ARENA_BYTES) return OUT_OF_MEMORY;
    __atomic_fetch_add(&bytes_in_use, bytes, __ATOMIC_RELAXED);
    memset(allocated + offset, 1, bytes);
    *address = (u64)memset(arena + offset, 0xff, bytes);  // what nothing wrote reads as NaN
    return SUCCESS;
}

int cuMemFree(u64 address) {
    CHECK(outside_capture());
    if (!is_allocated(address, 1) || is_allocated(address - 1, 1)) return INVALID_VALUE;
    u8 *flags = allocated + (address - (u64)arena);
    u64 bytes = strlen((char *)flags);
    madvise(flags, bytes, MADV_DONTNEED);  // which gives the pages back, and leaves zeros
    madvise((void *)address, bytes, MADV_DONTNEED);
    __atomic_fetch_sub(&bytes_in_use, bytes, __ATOMIC_RELAXED);
    return SUCCESS;
}

int cuMemGetInfo(u64 *free_bytes, u64 *total) {
    *free_bytes = MEMORY_BYTES - bytes_in_use, *total = MEMORY_BYTES;
    return ready();
}

int cuPointerGetAttribute(u64 *value, int attribute, u64 address) {
    enum { DEVICE_POINTER = 3 };
    *value = address;
    return attribute == DEVICE_POINTER && is_allocated(address, 1) ? SUCCESS : INVALID_VALUE;
}

static int copy(void *to, const void *from, u64 bytes, u64 on_device) {
    CHECK(outside_capture());
    if (!is_allocated(on_device, bytes)) return INVALID_VALUE;
    if (memchr(allocated + (on_device - (u64)arena), 0, bytes)) return INVALID_VALUE;
    memcpy(to, from, bytes);
    return SUCCESS;
}
int cuMemcpyHtoD(void *to, void *from, u64 bytes) { return copy(to, from, bytes, (u64)to); }
int cuMemcpyDtoH(void *to, void *from, u64 bytes) { return copy(to, from, bytes, (u64)from); }

// Kernels. A module holds one, and loader.py makes it from the module's image.

typedef struct { const char *name; const Kernel *kernel; } Module;
const Module *(*load_image)(const void *image);

int cuLibraryLoadData(const Module **module, const void *image) {
    if (capture.stream) return outside_capture();
    return (*module = load_image(image)) ? SUCCESS : INVALID_IMAGE;
}

int cuModuleLoadData(const Module **module, const void *image) {
    CHECK(ready());
    return cuLibraryLoadData(module, image);
}

int cuModuleGetFunction(const Kernel **kernel, const Module *module, const char *name) {
    *kernel = module->kernel;
    return strcmp(name, module->name) ? NOT_FOUND : SUCCESS;
}

int cuLibraryGetKernel(const Kernel **kernel, const Module *module, const char *name) {
    return cuModuleGetFunction(kernel, module, name);
}
int cuLibraryUnload(void) { return SUCCESS; }
int cuKernelGetFunction(void **function, void *kernel) { *function = kernel; return SUCCESS; }
int cuKernelGetAttribute(int *value) { *value = 0; return SUCCESS; }

static jmp_buf abandon;
_Noreturn void fault(int error) { failure = error; _longjmp(abandon, 1); }

static void unravel(u32 *coordinates, u64 number, const u32 *sizes) {
    for (int axis = 0; axis < 3; number /= sizes[axis++]) coordinates[axis] = number % sizes[axis];
}

// Blocks and threads run from last to first, the opposite of "sim", so that a kernel that depends
// on their order is wrong on one of the two.
static void run_blocks(const Launch *launch) {
    static Thread threads[1024];
    static u8 *frames;
    const Kernel *kernel = launch->kernel;
    int count = launch->block[0] * launch->block[1] * launch->block[2];
    frames = realloc(frames, count * kernel->frame_bytes + 1);
    for (int i = 0; i < count; i++) {
        unravel(threads[i].tid, i, launch->block);
        memcpy(threads[i].ntid, launch->block, sizeof launch->block);
        memcpy(threads[i].nctaid, launch->grid, sizeof launch->grid);
        threads[i].arguments = launch->arguments;
        threads[i].frame = frames + (kernel->has_barriers ? i * kernel->frame_bytes : 0);
    }
    for (u64 block = (u64)launch->grid[0] * launch->grid[1] * launch->grid[2]; block--;) {
        u32 coordinates[3];
        unravel(coordinates, block, launch->grid);
        memset(shared, 0xff, kernel->shared_bytes);
        for (int i = 0; i < count; i++) {
            memcpy(threads[i].ctaid, coordinates, sizeof coordinates);
            threads[i].barrier = AT_START;
        }
        for (int running = count; running;)
            for (Thread *thread = threads + count; thread-- > threads;)
                if (thread->barrier != FINISHED)
                    running -= (thread->barrier = kernel->run(thread)) == FINISHED;
    }
}

static s64 nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int run(const Launch *first) {
    pthread_mutex_lock(&lock);
    kernel_nanoseconds -= nanoseconds();
    if (!_setjmp(abandon))
        for (const Launch *launch = first; launch; launch = launch->next) run_blocks(launch);
    kernel_nanoseconds += nanoseconds();
    pthread_mutex_unlock(&lock);
    return SUCCESS;  // a fault shows at the next call, since a real launch does not wait
}

static void *duplicate(const void *from, u64 bytes) { return memcpy(malloc(bytes), from, bytes); }

int cuLaunchKernel(const Kernel *kernel, u32 gx, u32 gy, u32 gz, u32 bx, u32 by, u32 bz,
                   u32 dynamic_shared, void *stream, void **arguments, void **extra) {
    CHECK(ready());
    u64 threads = (u64)bx * by * bz;
    if (!gx || !gy || !gz || gx >> 31 || gy >> 16 || gz >> 16) return INVALID_VALUE;
    if (!threads || threads > 1024 || bz > 64 || dynamic_shared || extra) return INVALID_VALUE;
    Launch launch = {kernel, {gx, gy, gz}, {bx, by, bz}, arguments};
    if (!capture.stream) {
        kernel_launches++;
        return run(&launch);
    }
    if (stream != capture.stream) return outside_capture();
    launch.arguments = malloc(kernel->parameters * sizeof(void *));  // their values are frozen
    for (int i = 0; i < kernel->parameters; i++)
        launch.arguments[i] = duplicate(arguments[i], kernel->parameter_bytes[i]);
    *capture.end = duplicate(&launch, sizeof launch);
    capture.end = &(*capture.end)->next;
    return SUCCESS;
}

typedef struct { u32 grid[3], block[3], dynamic_shared; void *stream; } Configuration;

int cuLaunchKernelEx(Configuration *c, const Kernel *kernel, void **arguments, void **extra) {
    return cuLaunchKernel(kernel, c->grid[0], c->grid[1], c->grid[2], c->block[0], c->block[1],
                          c->block[2], c->dynamic_shared, c->stream, arguments, extra);
}

int cuGraphInstantiateWithFlags(void **executable, void *graph) {
    *executable = graph;
    return ready();
}
int cuGraphDestroy(void) { return SUCCESS; }
int cuGraphExecDestroy(void) { return SUCCESS; }

int cuGraphLaunch(const Launch *graph) {
    CHECK(outside_capture());
    graph_launches++;
    return run(graph);
}

static int not_supported(void) { return NOT_SUPPORTED; }

// NVIDIA's bindings find every function through this one, and insist on many that they never call.
int cuGetProcAddress_v2(const char *name, void **function, int version, u64 flags, int *missing) {
    static void *self;
    if (!self) self = dlopen("libcuda.so.1", RTLD_NOW);
    *function = dlsym(self, name);
    if (!*function) *function = not_supported;
    if (missing) *missing = 0;
    return SUCCESS;
}
