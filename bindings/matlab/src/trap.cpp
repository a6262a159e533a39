// Calls back into MATLAB from inside the library. An error or a Ctrl-C there is a C++ exception,
// which must not cross the library, so it is held until the library has returned.

#include "trap.h"

#include <exception>
#include <utility>

static std::exception_ptr held;

int feval_trapped(mxArray **result, mxArray *function, mxArray *argument) {
    mxArray *inputs[] = {function, argument};
    try {
#ifdef HAVE_OCTAVE
        // Octave's own trap would lose the message.
        return mexCallMATLAB(1, result, 2, inputs, "feval");
#else
        return mexCallMATLABWithTrap(1, result, 2, inputs, "feval") != nullptr;
#endif
    } catch (...) {
        held = std::current_exception();
        return 1;
    }
}

void rethrow_trapped(void) {
    if (held) std::rethrow_exception(std::exchange(held, nullptr));
}
