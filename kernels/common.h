// What all the kernels share. The host defines:
//
//   GROUP        work items in a group
//   BLOCK        pixels in a block, whose slice of a table a group holds in shared memory
//   TILE         states in a tile
//   STRIP        shots whose values lie side by side in the harmonic engine
//   MIXED        whether the expected count has a part that does not scale with the classes
//   BACKGROUNDS  their number, or MANY_BACKGROUNDS
//
// It also defines the constants of src/backend/rules.rs, and the structures of gpu/records.rs. A
// kernel's parameter gets the buffer that has its name in gpu/slots.rs.
//
// A slab is the run of tiles that the tables hold at the moment. Tables are [pixel][slab's state],
// and posteriors are [shot][state], both padded to whole blocks and tiles.

// A kernel may be cut into several launches, so that none takes long.
#define GROUP_ID (z.first_group + GROUP_IN_LAUNCH)
#define UNROLL _Pragma("unroll")

// A work item takes four states, so a tile needs a row of LANES items.
#define LANES (TILE / 4)
#define ROWS (GROUP / LANES)

#define LN_2 0.693147180559945f

// For kernels alone: Oclgrind cannot run an inlined function that has restricted pointers.
#define IN(type, name) GLOBAL const type *RESTRICT name
// Not restricted, since work items read each other's writes after a barrier.
#define OUT(type, name) GLOBAL type *name

#if BACKGROUNDS == MANY_BACKGROUNDS
#define N_BACKGROUNDS z.n_backgrounds
#else
#define N_BACKGROUNDS BACKGROUNDS
#endif

// A shot's signal, and then its background weights.
#define WEIGHTS_OF(weights, shot) ((weights) + (u64)(shot) * (1 + z.n_backgrounds))

// For kernels with a work item for each value of a table.
#define TABLE_PIXEL (GROUP_ID / (z.width / TILE) * (GROUP / TILE) + ITEM / TILE)
#define TABLE_COLUMN (GROUP_ID % (z.width / TILE) * TILE + ITEM % TILE)

// The backgrounds' expected count on a pixel.
FUNCTION double background_at(Sizes z, GLOBAL const double *backgrounds, GLOBAL const double *weights,
                              u32 pixel) {
    double sum = 0.0;
    for (int l = 0; l < (int)N_BACKGROUNDS; l++)
        sum += weights[1 + l] * backgrounds[(u64)l * z.n_pixels + pixel];
    return sum;
}

// scale * A U: the bilinear sample of a state's pattern at a pixel.
FUNCTION double sample(Sizes z, GLOBAL const double *patterns, PixelPlace pixel, StateView state, u32 index) {
    double centre = z.image_size / 2, last = z.image_size - 2;
    double u = centre + pixel.x * state.cos - pixel.y * state.sin;
    double v = centre + pixel.x * state.sin + pixel.y * state.cos;
    // Only rounding can take a pixel off the grid.
    u32 m = (u32)(int)(u < last ? u : last), n = (u32)(int)(v < last ? v : last);
    u -= m;
    v -= n;
    GLOBAL const double *low = patterns + (u64)(m * z.image_size + n) * z.n_classes + index % z.n_classes;
    GLOBAL const double *high = low + (u64)z.image_size * z.n_classes;
    return state.scale * ((1.0 - u) * ((1.0 - v) * low[0] + v * low[z.n_classes]) +
                          u * ((1.0 - v) * high[0] + v * high[z.n_classes]));
}

FUNCTION float quad_sum(Quad quad) { return (quad.x + quad.y) + (quad.z + quad.w); }

// Reductions over a group, as a tree of two levels in a fixed order. Every item gets the result.
#define BRANCHES 16
#define SCRATCH (GROUP + 1)
#define REDUCTION(name, combine) \
    FUNCTION double name(LOCAL double *scratch, double value) { \
        scratch[ITEM] = value; \
        SYNC(); \
        if (ITEM < BRANCHES) { \
            double part = scratch[ITEM]; \
            for (u32 at = ITEM + BRANCHES; at < GROUP; at += BRANCHES) \
                part = combine(part, scratch[at]); \
            scratch[ITEM] = part; \
        } \
        SYNC(); \
        if (ITEM == 0) { \
            double whole = scratch[0]; \
            for (u32 at = 1; at < BRANCHES; at++) whole = combine(whole, scratch[at]); \
            scratch[GROUP] = whole; \
        } \
        SYNC(); \
        return scratch[GROUP]; \
    }
#define PLUS(a, b) ((a) + (b))
#define GREATER(a, b) ((b) > (a) ? (b) : (a))
REDUCTION(group_sum, PLUS)
REDUCTION(group_max, GREATER)

// The harmonic engine's matrices are [strip][row][shot of the strip]. With c for a real or an imaginary
// part, the rows of spectra are [m][ring][c], those of harmonics [m][c][t], and the others are states.
// Inner rings lack the higher harmonics, and what stands in those rows means nothing.
#define SPECTRUM_ROWS (2 * z.n_harmonics * z.n_rings)
#define HARMONIC_ROWS (2 * z.n_harmonics * z.n_classes)

// The place of a shot's first term at or after a block: starts[block][shot].
#define START(block, shot) starts[(u64)(block) * z.n_shots + (shot)]
