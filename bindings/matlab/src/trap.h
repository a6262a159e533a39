#include <mex.h>

#ifdef __cplusplus
extern "C" {
#endif

// `result = function(argument)`. Returns 0, or 1 if that failed.
int feval_trapped(mxArray **result, mxArray *function, mxArray *argument);

// Raises what the last failed call threw, if anything.
void rethrow_trapped(void);

#ifdef __cplusplus
}
#endif
