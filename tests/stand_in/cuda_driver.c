// A stand-in for libcuda.so. It runs no kernel: it checks how it is called, and every download gives
// zeros. It is a test aid, and says nothing about results or speed on a GPU.
//
// It writes each call to the file STAND_IN_LOG, with a line that starts with FAULT for each misuse.
//   STAND_IN_SM       the architecture. One that NVRTC lacks makes it deliver PTX, which has the
//                     parameters that each launch is checked against.
//   STAND_IN_UNITS, STAND_IN_KHZ, STAND_IN_BUS_BITS, STAND_IN_WATCHDOG, STAND_IN_INTEGRATED
//                     what it says of itself, by default as an H100 does
//   STAND_IN_DRIVER   the driver's version
//   STAND_IN_DEVICES  their number
//   STAND_IN_FREE     the bytes that it says are free, and STAND_IN_MEMORY those that really are
//   STAND_IN_FAIL     "call n code": that call fails with the code, from its nth time on

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_IMAGE = 200, NOT_FOUND = 500 };
enum { MOST_STREAMS = 16, MOST_OBJECTS = 1 << 20, MOST_PARAMETERS = 32, PLACE_BITS = 40 };
typedef uint64_t Address;
typedef enum { GONE, CONTEXT, STREAM, EVENT, MODULE, FUNCTION, BUFFER, PINNED } Kind;

// How far each stream is known to have come.
typedef struct { uint64_t at[MOST_STREAMS]; } Clock;

typedef struct {
    Kind kind;
    size_t size;
    char *bytes;
    // A stream's or an event's knowledge, or the last use of a buffer in each stream.
    Clock clock;
    int stream;
    int n_parameters, parameter_sizes[MOST_PARAMETERS], most_threads;
} Object;

// A copy that the host has not yet waited for.
typedef struct {
    char *host;
    size_t size;
    uint64_t tick, digest;
    int stream, is_download;
} Copy;

static Object objects[MOST_OBJECTS];
static Copy copies[4096];
static int n_objects, n_copies, n_streams;
static size_t allocated, most_allocated;
static Clock host, launched;
static Object *context;
static int references;
static __thread int depth;
static FILE *record;

static long setting(const char *name, long otherwise) {
    return getenv(name) ? atol(getenv(name)) : otherwise;
}

static int fault(const char *call, const char *what) {
    fprintf(record, "FAULT %s: %s\n", call, what);
    return INVALID_VALUE;
}

__attribute__((constructor)) static void begin(void) { record = fopen(getenv("STAND_IN_LOG"), "a"); }

__attribute__((destructor)) static void end(void) {
    for (int i = 0; i < n_objects; i++)
        if (objects[i].kind != GONE && objects[i].kind != FUNCTION) fault("exit", "something was not released");
    if (n_objects) fprintf(record, "peak %zu\n", most_allocated);
    fclose(record);
}

static int enter(const char *call) {
    static int times;
    char failing[64];
    int from, code;
    fprintf(record, "%s\n", call);
    const char *plan = getenv("STAND_IN_FAIL");
    if (!plan || sscanf(plan, "%63s %d %d", failing, &from, &code) != 3 || strcmp(failing, call)) return 0;
    return ++times >= from ? code : 0;
}

#define REQUIRE(condition) if (!(condition)) return fault(__func__, #condition)
#define ENTER() int code = enter(__func__); if (code) return code
#define IN_CONTEXT() ENTER(); REQUIRE(depth > 0)

static int is(const void *handle, Kind kind) {
    const Object *object = handle;
    return object >= objects && object < objects + n_objects && object->kind == kind;
}

static Object *make(Kind kind) {
    if (n_objects == MOST_OBJECTS) abort();
    objects[n_objects].kind = kind;
    return &objects[n_objects++];
}

static void merge(Clock *into, const Clock *from) {
    for (int s = 0; s < MOST_STREAMS; s++)
        if (from->at[s] > into->at[s]) into->at[s] = from->at[s];
}

static int knows(const Clock *clock, const Clock *past) {
    for (int s = 0; s < MOST_STREAMS; s++)
        if (past->at[s] > clock->at[s]) return 0;
    return 1;
}

static uint64_t enqueue(Object *stream) {
    merge(&stream->clock, &host);
    return ++stream->clock.at[stream->stream];
}

// Whether the stream is ordered after the buffer's last use in every other.
static int use(Object *buffer, Object *stream) {
    int ordered = knows(&stream->clock, &buffer->clock);
    buffer->clock.at[stream->stream] = stream->clock.at[stream->stream];
    return ordered;
}

static uint64_t digest(const char *bytes, size_t size) {
    uint64_t sum = 0;
    while (size--) sum = sum * 1099511628211u + *bytes++;
    return sum;
}

// The host has waited: copies before that point happen now.
static int reach(const Clock *clock) {
    int kept = 0, disturbed = 0;
    merge(&host, clock);
    for (int i = 0; i < n_copies; i++) {
        Copy copy = copies[i];
        if (copy.tick > host.at[copy.stream]) copies[kept++] = copy;
        else if (digest(copy.host, copy.size) != copy.digest) disturbed = 1;
        else if (copy.is_download) memset(copy.host, 0, copy.size);
    }
    n_copies = kept;
    return disturbed ? fault("wait", "host memory changed during a copy") : 0;
}

static Object *pinned_at(const void *address) {
    for (int i = 0; i < n_objects; i++)
        if (objects[i].kind == PINNED && objects[i].bytes == address) return &objects[i];
    return NULL;
}

// A device address is a buffer's number, with a place in that buffer below it.
static Object *buffer_at(Address address) { return &objects[(address >> PLACE_BITS) % MOST_OBJECTS]; }
static size_t place_of(Address address) { return address % (1ull << PLACE_BITS); }
static int is_buffer(Address address) { return is(buffer_at(address), BUFFER) && place_of(address) == 0; }

static int copy(Address address, char *bytes, size_t size, Object *stream, int is_download) {
    Object *buffer = buffer_at(address);
    REQUIRE(is(buffer, BUFFER) && is(stream, STREAM) && n_copies < 4096);
    REQUIRE(size > 0 && place_of(address) + size <= buffer->size);
    fprintf(record, "%s %zu\n", is_download ? "download" : pinned_at(bytes) ? "pinned upload" : "upload", size);
    uint64_t tick = enqueue(stream);
    REQUIRE(use(buffer, stream));
    Object *pinned = pinned_at(bytes);
    REQUIRE(!pinned || (size <= pinned->size && use(pinned, stream)));
    if (!knows(&stream->clock, &launched))
        fprintf(record, "%s beside kernels\n", pinned ? "pinned copy" : "FAULT pageable copy");
    // What is read before the wait makes no sense.
    if (is_download) memset(bytes, 0xff, size);
    copies[n_copies++] = (Copy){bytes, size, tick, digest(bytes, size), stream->stream, is_download};
    return 0;
}

int cuGetErrorName(int code, const char **name) {
    *name = code == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "STAND_IN_ERROR";
    return 0;
}

int cuInit(unsigned flags) { ENTER(); REQUIRE(flags == 0); return 0; }
int cuDriverGetVersion(int *version) { ENTER(); *version = setting("STAND_IN_DRIVER", 13000); return 0; }
int cuDeviceGetCount(int *count) { ENTER(); *count = setting("STAND_IN_DEVICES", 1); return 0; }
int cuDeviceGet(int *device, int index) { ENTER(); *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { ENTER(); snprintf(name, size, "Stand-in %d", device); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { ENTER(); REQUIRE(device >= 0); *bytes = 8ul << 30; return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    ENTER();
    long sm = setting("STAND_IN_SM", 990);
    REQUIRE(device >= 0);
    switch (attribute) {
    case 1: *value = 1024; return 0;  // threads in a block
    case 8: *value = 49152; return 0;  // its shared memory
    case 13: *value = setting("STAND_IN_KHZ", 1980000); return 0;
    case 16: *value = setting("STAND_IN_UNITS", 132); return 0;
    case 17: *value = setting("STAND_IN_WATCHDOG", 0); return 0;
    case 18: *value = setting("STAND_IN_INTEGRATED", 0); return 0;
    case 36: *value = 2619000; return 0;  // the memory's clock in kHz
    case 37: *value = setting("STAND_IN_BUS_BITS", 5120); return 0;
    case 75: *value = sm / 10; return 0;
    case 76: *value = sm % 10; return 0;
    }
    return fault(__func__, "unknown attribute");
}

int cuDevicePrimaryCtxRetain(Object **out, int device) {
    ENTER();
    fprintf(record, "device %d\n", device);
    if (!references++) context = make(CONTEXT);
    *out = context;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    ENTER();
    REQUIRE(device >= 0 && references > 0 && depth == 0);
    if (!--references) context->kind = GONE;
    return 0;
}

int cuCtxPushCurrent_v2(Object *pushed) { REQUIRE(is(pushed, CONTEXT) && depth == 0); depth++; return 0; }
int cuCtxPopCurrent_v2(Object **popped) { REQUIRE(depth == 1); depth--; *popped = context; return 0; }

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    IN_CONTEXT();
    *total = 8ul << 30;
    *free = setting("STAND_IN_FREE", *total) - allocated;
    return 0;
}

int cuMemAlloc_v2(Address *out, size_t size) {
    IN_CONTEXT();
    REQUIRE(size > 0);
    if (allocated + size > (size_t)setting("STAND_IN_MEMORY", 8ul << 30)) return OUT_OF_MEMORY;
    allocated += size;
    if (allocated > most_allocated) most_allocated = allocated;
    Object *buffer = make(BUFFER);
    buffer->size = size;
    *out = (Address)(buffer - objects) << PLACE_BITS;
    return 0;
}

int cuMemFree_v2(Address address) {
    IN_CONTEXT();
    Object *buffer = buffer_at(address);
    REQUIRE(is_buffer(address) && knows(&host, &buffer->clock));
    allocated -= buffer->size;
    buffer->kind = GONE;
    return 0;
}

int cuMemHostAlloc(void **out, size_t size, unsigned flags) {
    IN_CONTEXT();
    REQUIRE(size > 0 && flags == 0);
    Object *pinned = make(PINNED);
    *out = pinned->bytes = malloc(pinned->size = size);
    return 0;
}

int cuMemFreeHost(void *address) {
    IN_CONTEXT();
    Object *pinned = pinned_at(address);
    REQUIRE(pinned && knows(&host, &pinned->clock));
    free(address);
    pinned->kind = GONE;
    return 0;
}

int cuMemcpyHtoDAsync_v2(Address to, char *from, size_t size, Object *stream) { IN_CONTEXT(); return copy(to, from, size, stream, 0); }
int cuMemcpyDtoHAsync_v2(char *to, Address from, size_t size, Object *stream) { IN_CONTEXT(); return copy(from, to, size, stream, 1); }

int cuMemsetD8Async(Address address, unsigned char value, size_t size, Object *stream) {
    IN_CONTEXT();
    Object *buffer = buffer_at(address);
    REQUIRE(is_buffer(address) && is(stream, STREAM) && value == 0 && size <= buffer->size);
    enqueue(stream);
    REQUIRE(use(buffer, stream));
    return 0;
}

int cuStreamCreate(Object **out, unsigned flags) {
    IN_CONTEXT();
    REQUIRE(flags == 1 && n_streams < MOST_STREAMS);
    (*out = make(STREAM))->stream = n_streams++;
    return 0;
}

int cuStreamSynchronize(Object *stream) { IN_CONTEXT(); REQUIRE(is(stream, STREAM)); return reach(&stream->clock); }
int cuStreamDestroy_v2(Object *stream) { IN_CONTEXT(); REQUIRE(is(stream, STREAM)); stream->kind = GONE; return 0; }
int cuEventCreate(Object **out, unsigned flags) { IN_CONTEXT(); REQUIRE(flags == 2); *out = make(EVENT); return 0; }
int cuEventSynchronize(Object *event) { IN_CONTEXT(); REQUIRE(is(event, EVENT)); return reach(&event->clock); }
int cuEventDestroy_v2(Object *event) { IN_CONTEXT(); REQUIRE(is(event, EVENT)); event->kind = GONE; return 0; }

int cuEventRecord(Object *event, Object *stream) {
    IN_CONTEXT();
    REQUIRE(is(event, EVENT) && is(stream, STREAM));
    event->clock = stream->clock;
    return 0;
}

int cuModuleLoadData(Object **out, const char *image) {
    IN_CONTEXT();
    int is_cubin = !memcmp(image, "\177ELF", 4);
    if (!is_cubin && !strstr(image, ".target sm_")) return INVALID_IMAGE;
    fprintf(record, "loaded %s\n", is_cubin ? "CUBIN" : "PTX");
    (*out = make(MODULE))->bytes = is_cubin ? NULL : strdup(image);
    return 0;
}

int cuModuleUnload(Object *module) {
    IN_CONTEXT();
    REQUIRE(is(module, MODULE) && knows(&host, &launched));
    free(module->bytes);
    module->kind = GONE;
    return 0;
}

// Reads `.entry name(.param .align 8 .b8 p0[64], .param .u64 p1, ...) .maxntid 256`.
int cuModuleGetFunction(Object **out, Object *module, const char *name) {
    IN_CONTEXT();
    REQUIRE(is(module, MODULE));
    Object *function = *out = make(FUNCTION);
    function->bytes = strdup(name);
    if (!module->bytes) return 0;
    char entry[128];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    const char *at = strstr(module->bytes, entry);
    if (!at) return NOT_FOUND;
    const char *last = strchr(at, ')');
    while ((at = strstr(at + 1, ".param ")) && at < last) {
        const char *bracket = at + strcspn(at, "[,)");
        REQUIRE(function->n_parameters < MOST_PARAMETERS);
        // A structure has its size, and a pointer -1.
        function->parameter_sizes[function->n_parameters++] =
            *bracket == '[' ? atoi(bracket + 1) : !strncmp(at, ".param .u64", 11) ? -1 : 0;
    }
    REQUIRE(sscanf(last, ") .maxntid %d", &function->most_threads) == 1);
    return 0;
}

int cuLaunchKernel(Object *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, Object *stream, void **parameters, void **extra) {
    IN_CONTEXT();
    REQUIRE(is(function, FUNCTION) && is(stream, STREAM));
    fprintf(record, "launch %s\n", function->bytes);
    REQUIRE(gx >= 1 && gx <= INT32_MAX && gy == 1 && gz == 1);
    REQUIRE(bx >= 1 && bx <= 1024 && by == 1 && bz == 1 && shared == 0);
    REQUIRE(!parameters && extra[0] == (void *)1 && extra[2] == (void *)2 && !extra[4]);
    launched.at[stream->stream] = enqueue(stream);
    if (!function->n_parameters) return 0;

    REQUIRE(bx == (unsigned)function->most_threads);
    size_t at = 0, size = *(size_t *)extra[3];
    for (int i = 0; i < function->n_parameters; i++) {
        int expected = function->parameter_sizes[i];
        REQUIRE(expected != 0 && at % 8 == 0 && at + (expected < 0 ? 8 : expected) <= size);
        if (expected < 0) {
            Address address = *(Address *)((char *)extra[1] + at);
            REQUIRE(is_buffer(address) && use(buffer_at(address), stream));
        }
        at += expected < 0 ? 8 : expected;
    }
    REQUIRE(at == size);
    return 0;
}
