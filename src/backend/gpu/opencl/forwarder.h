// FORWARD(name) defines a hidden function that passes an OpenCL call on to the real library.
//
// No call takes more than 14 arguments, all of them integers or pointers, so on 64-bit targets one
// signature serves for all.

#define _GNU_SOURCE
#include <stdint.h>

#ifdef _WIN32
#include <windows.h>
#define HIDDEN

static void *find(const char *name) {
    HMODULE library = LoadLibraryA("OpenCL.dll");
    return library ? (void *)GetProcAddress(library, name) : 0;
}
#else
#include <dlfcn.h>
#define HIDDEN __attribute__((visibility("hidden")))

// The host's own OpenCL comes first, or a checker that was preloaded.
static void *find(const char *name) {
    void *function = dlsym(RTLD_DEFAULT, name);
    void *library = function ? 0 : dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    return library ? dlsym(library, name) : function;
}
#endif

// platforms.rs knows this code.
#define NO_LIBRARY (-30000)

typedef intptr_t Word;
#define PARAMETERS \
    Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l, Word m, Word n
typedef Word (*Call)(PARAMETERS);

#define FORWARD(name) \
    HIDDEN Word name(PARAMETERS) { \
        static _Atomic(Call) known; \
        Call call = known; \
        if (!call) known = call = (Call)find(#name); \
        return call ? call(a, b, c, d, e, f, g, h, i, j, k, l, m, n) : NO_LIBRARY; \
    }
