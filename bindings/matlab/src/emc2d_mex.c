// The gateway behind emc2d.Plan: emc2d_mex(command, plan, arguments...), a command for each C call.
// The class shapes the arguments and counts from 1. This file checks what memory safety needs.
//
// A MEX error does not return, so none is raised while the library is running.

#include <emc2d.h>
#include <mex.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "trap.h"

#define REFUSE(...) mexErrMsgIdAndTxt("emc2d:argument", __VA_ARGS__)

// MATLAB holds a number for each plan, and not its address, which could be stale.
typedef struct Entry {
    double id;
    emc2d_plan *plan;
    mxArray *sum;
    struct Entry *next;
} Entry;

static Entry *entries;
static double last_id;
// The lines that the running command has logged.
static char *warnings;

typedef struct {
    Entry *entry;
    emc2d_plan *plan;
    const mxArray **in;
    mxArray *out[3];
} Call;

static void note_warning(const char *message, void *context) {
    size_t used = warnings ? strlen(warnings) : 0;
    char *longer = realloc(warnings, used + strlen(message) + 2);
    (void)context;
    if (!longer) return;
    warnings = longer;
    strcpy(warnings + used, used ? "\n" : "");
    strcat(warnings, message);
}

static void look_for_ctrl_c(emc2d_plan *plan, void *context) {
    (void)context;
    if (ctrl_c_is_pending()) emc2d_cancel(plan);
}

static char *temporary_copy(const char *text) { return strcpy(mxMalloc(strlen(text) + 1), text); }

static bool names_an_index(const char *message) {
    static const char *const words[] = {"frame ", "frames ", "pixel ", "element "};
    for (size_t k = 0; k < sizeof words / sizeof *words; k++)
        for (const char *at = message; (at = strstr(at, words[k])); at++)
            if (strspn(at + strlen(words[k]), "-0123456789")) return true;
    return false;
}

static void check(int code) {
    static const char *const identifiers[] = {
        [EMC2D_ERROR_ARGUMENT] = "emc2d:argument", [EMC2D_ERROR_STATE] = "emc2d:state",
        [EMC2D_ERROR_MEMORY] = "emc2d:memory",     [EMC2D_ERROR_DEVICE] = "emc2d:device",
        [EMC2D_ERROR_FILE] = "emc2d:file",         [EMC2D_ERROR_CANCELLED] = "emc2d:cancelled",
        [EMC2D_ERROR_BUSY] = "emc2d:busy",         [EMC2D_ERROR_UNSUPPORTED] = "emc2d:unsupported",
        [EMC2D_ERROR_INTERNAL] = "emc2d:internal",
    };
    const char *cause = code == EMC2D_OK ? "" : temporary_copy(emc2d_last_error());
    if (warnings) {
        const char *lines = temporary_copy(warnings);
        free(warnings);
        warnings = NULL;
        mexWarnMsgIdAndTxt("emc2d:warning", "%s", lines);
    }
    rethrow_trapped();
    // After Ctrl-C the interpreter stops by itself, in a way that no `catch` takes for an error.
    if (code == EMC2D_OK || (code == EMC2D_ERROR_CANCELLED && ctrl_c_is_pending())) return;
    mexErrMsgIdAndTxt(identifiers[code < EMC2D_ERROR_INTERNAL ? code : EMC2D_ERROR_INTERNAL], "%s%s",
                      cause, names_an_index(cause) ? " (counting from 0)" : "");
}

static int64_t length_of(const mxArray *array) { return (int64_t)mxGetNumberOfElements(array); }

static bool holds(const mxArray *array, mxClassID type, int64_t length) {
    return mxGetClassID(array) == type && !mxIsSparse(array) && !mxIsComplex(array) && length_of(array) == length;
}

static void *data(const mxArray *array, mxClassID type, int64_t length) {
    if (!holds(array, type, length)) REFUSE("an argument has the wrong class or number of elements");
    return mxGetData(array);
}

static void *data_or_null(const mxArray *array, mxClassID type, int64_t length) {
    return mxIsEmpty(array) ? NULL : data(array, type, length);
}

static double real(const mxArray *array) { return *(double *)data(array, mxDOUBLE_CLASS, 1); }
static int64_t whole(const mxArray *array) { return *(int64_t *)data(array, mxINT64_CLASS, 1); }

static const char *text(const mxArray *array) {
    if (!array || !mxIsChar(array) || mxGetM(array) > 1) REFUSE("a name or a path must be one row of text");
#ifdef HAVE_OCTAVE
    const char *bytes = mxArrayToString(array);
#else
    const char *bytes = mxArrayToUTF8String(array);
#endif
    if (!bytes || (int64_t)strlen(bytes) < length_of(array)) REFUSE("text must not hold a NUL");
    return bytes;
}

// Makes an output, which is a column that the class reshapes.
static void *output(Call *call, int index, mxClassID type, int64_t length) {
    call->out[index] = mxCreateNumericMatrix(length < 0 ? 0 : (mwSize)length, 1, type, mxREAL);
    return mxGetData(call->out[index]);
}

static void adopt(Call *call, emc2d_plan *plan) {
    Entry *entry = malloc(sizeof *entry);
    if (!entry) {
        emc2d_plan_destroy(plan);
        mexErrMsgIdAndTxt("emc2d:memory", "no memory for a plan");
        return;
    }
    *entry = (Entry){++last_id, plan, NULL, entries};
    // `clear all` must not unload this file while it holds a plan.
    if (!entries) mexLock();
    entries = entry;
    call->out[0] = mxCreateDoubleScalar(entry->id);
    check(emc2d_set_log_callback(plan, note_warning, NULL));
    check(emc2d_set_poll_callback(plan, look_for_ctrl_c, NULL));
}

static Entry **find(const mxArray *id) {
    Entry **link = &entries;
    while (*link && (*link)->id != real(id)) link = &(*link)->next;
    return link;
}

static void remove_entry(Entry **link) {
    Entry *entry = *link;
    *link = entry->next;
    emc2d_plan_destroy(entry->plan);
    if (entry->sum) mxDestroyArray(entry->sum);
    free(entry);
}

static void destroy_all(void) {
    while (entries) remove_entry(&entries);
}

static void create(Call *c) {
    check(emc2d_plan_create(whole(c->in[0]), whole(c->in[1]), &c->plan));
    adopt(c, c->plan);
}

static void load(Call *c) {
    check(emc2d_load(text(c->in[0]), &c->plan));
    adopt(c, c->plan);
}

static void destroy(Call *c) {
    Entry **link = find(c->in[0]);
    if (!*link) return;
    remove_entry(link);
    if (!entries) mexUnlock();
}

static void version(Call *c) { c->out[0] = mxCreateString(emc2d_version()); }

// `call` is an export that ends in the arguments `room, needed, &needed`.
#define RETURN_TEXT(c, call)              \
    do {                                  \
        char *room = NULL;                \
        int64_t needed = 0;               \
        check(call);                      \
        room = mxMalloc((size_t)needed);  \
        check(call);                      \
        c->out[0] = mxCreateString(room); \
    } while (0)

static void list(Call *c) { RETURN_TEXT(c, emc2d_list(text(c->in[0]), room, needed, &needed)); }

static void compute_correction(Call *c) {
    int64_t n = length_of(c->in[0]);
    check(emc2d_compute_correction(n, data(c->in[0], mxDOUBLE_CLASS, n), data(c->in[1], mxDOUBLE_CLASS, n),
                                   data(c->in[2], mxDOUBLE_CLASS, n), real(c->in[3]),
                                   !strcmp(text(c->in[4]), "x")   ? EMC2D_POLARISATION_X
                                   : !strcmp(text(c->in[4]), "y") ? EMC2D_POLARISATION_Y
                                                                  : EMC2D_POLARISATION_NONE,
                                   output(c, 0, mxDOUBLE_CLASS, n)));
}

static void set(Call *c) {
    const char *name = text(c->in[0]);
    if (mxIsChar(c->in[1])) check(emc2d_set_text(c->plan, name, text(c->in[1])));
    else if (mxIsInt64(c->in[1])) check(emc2d_set_int(c->plan, name, whole(c->in[1])));
    else check(emc2d_set_real(c->plan, name, real(c->in[1])));
}

// A number comes as a double, unless it is a whole one that a double would round.
static void get(Call *c) {
    const int64_t exact = (int64_t)1 << 53;
    const char *name = text(c->in[0]);
    int64_t integer;
    double number;
    if (emc2d_get_int(c->plan, name, &integer) == EMC2D_OK && (integer > exact || integer < -exact))
        *(int64_t *)output(c, 0, mxINT64_CLASS, 1) = integer;
    else if (emc2d_get_real(c->plan, name, &number) == EMC2D_OK)
        c->out[0] = mxCreateDoubleScalar(number);
    else
        RETURN_TEXT(c, emc2d_get_text(c->plan, name, room, needed, &needed));
}

static void set_detector(Call *c) {
    int64_t n = length_of(c->in[0]);
    check(emc2d_set_detector(c->plan, n, data(c->in[0], mxDOUBLE_CLASS, n), data(c->in[1], mxDOUBLE_CLASS, n),
                             data_or_null(c->in[2], mxDOUBLE_CLASS, n),
                             data_or_null(c->in[3], mxUINT8_CLASS, n)));
}

static void dense_frames(Call *c) {
    const mxArray *counts = c->in[2];
    mxClassID type = mxGetClassID(counts);
    int code = type == mxUINT8_CLASS ? EMC2D_U8 : type == mxUINT16_CLASS ? EMC2D_U16
             : type == mxINT32_CLASS ? EMC2D_I32 : type == mxSINGLE_CLASS ? EMC2D_F32 : EMC2D_F64;
    int64_t n = length_of(counts);
    check((whole(c->in[0]) ? emc2d_add_frames_dense : emc2d_set_frames_dense)(
        c->plan, whole(c->in[1]), code, data(counts, code == EMC2D_F64 ? mxDOUBLE_CLASS : type, n), n));
}

// A sparse matrix's columns are frames as C has them, but for the types of its numbers.
static void sparse_frames(Call *c) {
    const mxArray *frames = c->in[1];
    if (!mxIsSparse(frames) || !mxIsDouble(frames) || mxIsComplex(frames) || mxGetM(frames) > INT32_MAX)
        REFUSE("frames must be a real sparse matrix with a row for each pixel");
    const mwIndex *starts = mxGetJc(frames), *rows = mxGetIr(frames);
    const double *values = mxGetData(frames);
    size_t n_frames = mxGetN(frames), n_entries = starts[n_frames];
    int64_t *offsets = mxCalloc(n_frames + 1, sizeof *offsets);
    int32_t *pixels = mxCalloc(n_entries + 1, sizeof *pixels), *counts = mxCalloc(n_entries + 1, sizeof *counts);
    for (size_t d = 0; d < n_frames; d++) {
        offsets[d + 1] = (int64_t)starts[d + 1];
        for (int64_t e = offsets[d]; e < offsets[d + 1]; e++) {
            if (!(values[e] >= 0 && values[e] <= INT32_MAX && values[e] == (int32_t)values[e]))
                REFUSE("frames(%.0f, %.0f) is %g, which is no photon count", rows[e] + 1.0, d + 1.0, values[e]);
            pixels[e] = (int32_t)rows[e];
            counts[e] = (int32_t)values[e];
        }
    }
    check((whole(c->in[0]) ? emc2d_add_frames_sparse : emc2d_set_frames_sparse)(
        c->plan, (int64_t)n_frames, (int64_t)n_entries, offsets, pixels, counts));
}

static void set_backgrounds(Call *c) {
    int64_t n = length_of(c->in[1]);
    check(emc2d_set_backgrounds(c->plan, whole(c->in[0]), data(c->in[1], mxDOUBLE_CLASS, n), n));
}

static void read_files(Call *c) {
    if (!mxIsCell(c->in[0])) REFUSE("photon_files must be text or a cell array of text");
    int64_t n = length_of(c->in[0]);
    const char **paths = mxCalloc((size_t)n + 1, sizeof *paths);
    for (int64_t k = 0; k < n; k++) paths[k] = text(mxGetCell(c->in[0], (mwIndex)k));
    check(emc2d_read_files(c->plan, n, paths, text(c->in[1])));
}

static void read_classes(Call *c) { check(emc2d_read_classes(c->plan, text(c->in[0]))); }
static void save(Call *c) { check(emc2d_save(c->plan, text(c->in[0]))); }
static void iterate(Call *c) { check(emc2d_iterate(c->plan, whole(c->in[0]))); }
static void converge(Call *c) { check(emc2d_converge(c->plan, whole(c->in[0]))); }
static void label(Call *c) { check(emc2d_label(c->plan)); }
static void cancel(Call *c) { check(emc2d_cancel(c->plan)); }

// Whether any rank wants to stop. The library tells all of them when it refuses one.
static void vote(Call *c) {
    int code = emc2d_iterate(c->plan, whole(c->in[0]) ? -1 : 0);
    if (code != EMC2D_ERROR_ARGUMENT) check(code);
    c->out[0] = mxCreateLogicalScalar(code != EMC2D_OK);
}

static void set_communicator(Call *c) {
    if (whole(c->in[0]) != (int)whole(c->in[0])) REFUSE("a Fortran handle has 32 bits");
    check(emc2d_set_communicator(c->plan, (int)whole(c->in[0])));
}

static int add_up(double *values, int64_t length, void *function) {
    mxArray *own = mxCreateDoubleMatrix((mwSize)length, 1, mxREAL), *sums = NULL;
    memcpy(mxGetData(own), values, (size_t)length * sizeof *values);
    bool failed = feval_trapped(&sums, function, own) || !sums || !holds(sums, mxDOUBLE_CLASS, length);
    if (!failed) memcpy(values, mxGetData(sums), (size_t)length * sizeof *values);
    mxDestroyArray(own);
    if (sums) mxDestroyArray(sums);
    return failed;
}

static void set_sum_callback(Call *c) {
    mxArray *function = mxDuplicateArray(c->in[2]);
    int code = emc2d_set_sum_callback(c->plan, whole(c->in[0]), whole(c->in[1]),
                                      mxIsEmpty(function) ? NULL : add_up, function);
    if (code == EMC2D_OK) {
        if (c->entry->sum) mxDestroyArray(c->entry->sum);
        mexMakeArrayPersistent(c->entry->sum = function);
    }
    check(code);
}

static void get_shape(Call *c) {
    int64_t shape[4], n_axes;
    check(emc2d_get_shape(c->plan, text(c->in[0]), shape, &n_axes));
    memcpy(output(c, 0, mxINT64_CLASS, n_axes), shape, (size_t)n_axes * sizeof *shape);
}

static void set_array(Call *c) {
    int64_t n = length_of(c->in[1]);
    check(emc2d_set_array(c->plan, text(c->in[0]), data(c->in[1], mxDOUBLE_CLASS, n), n));
}

// These end a getter's arguments, given the length of its outputs.
#define REALS(c, n) output(c, 0, mxDOUBLE_CLASS, whole(n)), whole(n)
#define STATES(c, n)                                                               \
    output(c, 0, mxINT32_CLASS, whole(n)), output(c, 1, mxDOUBLE_CLASS, whole(n)), \
        output(c, 2, mxDOUBLE_CLASS, whole(n)), whole(n)

static void get_array(Call *c) { check(emc2d_get_array(c->plan, text(c->in[0]), REALS(c, c->in[1]))); }
static void get_assignments(Call *c) { check(emc2d_get_assignments(c->plan, STATES(c, c->in[0]))); }

static void get_posterior(Call *c) {
    check(emc2d_get_posterior(c->plan, whole(c->in[0]), whole(c->in[1]), whole(c->in[2]), STATES(c, c->in[3])));
}

static void get_log_likelihoods(Call *c) {
    check(emc2d_get_log_likelihoods(c->plan, whole(c->in[0]), whole(c->in[1]), REALS(c, c->in[2])));
}

static void get_counts(Call *c) { check(emc2d_get_counts(c->plan, whole(c->in[0]), REALS(c, c->in[1]))); }

static void get_expected_counts(Call *c) {
    check(emc2d_get_expected_counts(c->plan, whole(c->in[0]), REALS(c, c->in[1])));
}

#define FUNCTION(name, n_inputs) {#name, name, false, n_inputs}
#define METHOD(name, n_inputs) {#name, name, true, n_inputs}

static const struct Command {
    const char *name;
    void (*run)(Call *);
    bool takes_plan;
    int n_inputs;
} commands[] = {
    FUNCTION(create, 2),        FUNCTION(load, 1),          FUNCTION(destroy, 1),
    FUNCTION(version, 0),       FUNCTION(list, 1),          FUNCTION(compute_correction, 5),
    METHOD(set, 2),             METHOD(get, 1),             METHOD(set_detector, 4),
    METHOD(dense_frames, 3),    METHOD(sparse_frames, 2),   METHOD(set_backgrounds, 2),
    METHOD(read_files, 2),      METHOD(read_classes, 1),    METHOD(save, 1),
    METHOD(iterate, 1),         METHOD(converge, 1),        METHOD(get_shape, 1),
    METHOD(set_array, 2),       METHOD(get_array, 2),       METHOD(get_assignments, 1),
    METHOD(get_posterior, 4),   METHOD(get_log_likelihoods, 3), METHOD(get_expected_counts, 2),
    METHOD(vote, 1),            METHOD(set_communicator, 1), METHOD(set_sum_callback, 3),
    METHOD(cancel, 0),          METHOD(label, 0),           METHOD(get_counts, 2),
};

void mexFunction(int n_out, mxArray *out[], int n_in, const mxArray *in[]) {
    mexAtExit(destroy_all);
    const char *name = n_in > 0 ? text(in[0]) : "";
    const struct Command *command = commands, *end = commands + sizeof commands / sizeof *commands;
    while (command < end && strcmp(command->name, name)) command++;
    if (command == end || n_in != 1 + command->takes_plan + command->n_inputs)
        REFUSE("emc2d_mex is not for direct use; see `help emc2d.Plan`");

    Call call = {NULL, NULL, in + 1 + command->takes_plan, {NULL}};
    if (command->takes_plan) {
        call.entry = *find(in[1]);
        if (!call.entry) mexErrMsgIdAndTxt("emc2d:state", "the plan has been deleted");
        call.plan = call.entry->plan;
    }
    command->run(&call);
    for (int k = 0; k < 3 && (k == 0 || k < n_out); k++) out[k] = call.out[k];
}
