// What the driver and a translated kernel agree on.
#include <stdbool.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef float f32;
typedef double f64;
typedef bool pred;

// All device memory lies in one range of addresses. Each byte of it has a byte that says whether it
// is allocated.
#define ARENA_BYTES (1ull << 35)
extern u8 *arena, *allocated;

#define SHARED_BYTES (48 * 1024)
extern u8 shared[SHARED_BYTES];

// The coordinates have PTX's names: thread, block size, block, grid size.
typedef struct {
    u32 tid[3], ntid[3], ctaid[3], nctaid[3];
    void **arguments;
    u8 *frame;    // local arrays, and the registers that must outlast a barrier
    int barrier;  // where the thread is waiting, or one of these two:
} Thread;
enum { AT_START = 0, FINISHED = -1 };

typedef struct {
    int (*run)(Thread *);  // runs up to the next barrier, and returns its number
    int frame_bytes, shared_bytes, has_barriers, parameters;
    const int *parameter_bytes;
} Kernel;

// Abandons the launch. The numbers are CUDA's error codes.
_Noreturn void fault(int error);
enum { ILLEGAL_ADDRESS = 700, MISALIGNED_ADDRESS = 716, LAUNCH_FAILED = 719 };

static inline bool within(u64 address, u64 bytes, const void *start, u64 length) {
    u64 offset = address - (u64)start;
    return offset < length && offset + bytes <= length;
}

static inline bool is_allocated(u64 address, u64 bytes) {
    u64 offset = address - (u64)arena;
    return within(address, bytes, arena, ARENA_BYTES) && allocated[offset] &&
           allocated[offset + bytes - 1];
}

// A register holds bits, and each instruction says how to read them.
static inline f32 as_f32(u64 bits) { return (union { u32 from; f32 to; }){bits}.to; }
static inline f64 as_f64(u64 bits) { return (union { u64 from; f64 to; }){bits}.to; }
static inline u64 bits_of_f32(f32 x) { return (union { f32 from; u32 to; }){x}.to; }
static inline u64 bits_of_f64(f64 x) { return (union { f64 from; u64 to; }){x}.to; }

// The instruction prmt: each digit of `choices` picks one of eight bytes, or that byte's sign.
static inline u32 permute(u64 bytes, u32 choices) {
    u32 result = 0;
    for (int i = 0; i < 4; i++, choices >>= 4) {
        s8 byte = bytes >> 8 * (choices & 7);
        result |= (u32)(u8)(choices & 8 ? byte >> 7 : byte) << 8 * i;
    }
    return result;
}
