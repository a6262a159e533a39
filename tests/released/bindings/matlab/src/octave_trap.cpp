// trap.h for Octave, where an error and a Ctrl-C are C++ exceptions.

#include <exception>
#include <utility>

#include "trap.h"

static std::exception_ptr held;

int feval_trapped(mxArray **result, mxArray *function, mxArray *argument) try {
    mxArray *inputs[] = {function, argument};
    return mexCallMATLAB(1, result, 2, inputs, "feval");
} catch (...) {
    held = std::current_exception();
    return 1;
}

void rethrow_trapped(void) {
    if (held) std::rethrow_exception(std::exchange(held, nullptr));
}
