// Calls back into the interpreter from inside the library. An error or a Ctrl-C there must not cross
// the library, so it is held until the library has returned.
//
// feval_trapped does `result = function(argument)`, and returns 0, or 1 if that failed.
// rethrow_trapped raises what was held, if anything.

#include <mex.h>

#ifdef HAVE_OCTAVE

// Octave's own trap loses the message and lets Ctrl-C through, so octave_trap.cpp catches both.
#ifdef __cplusplus
extern "C" {
#endif
int feval_trapped(mxArray **result, mxArray *function, mxArray *argument);
void rethrow_trapped(void);
#ifdef __cplusplus
}
#endif

#else

static mxArray *held;

static int feval_trapped(mxArray **result, mxArray *function, mxArray *argument) {
    mxArray *inputs[] = {function, argument};
    held = mexCallMATLABWithTrap(1, result, 2, inputs, "feval");
    return held != NULL;
}

static void rethrow_trapped(void) {
    mxArray *failure = held;
    held = NULL;
    if (failure) mexCallMATLAB(0, NULL, 1, &failure, "throw");
}

#endif
