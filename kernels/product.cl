// out[row][column] = sum over k of left[k][row] * right[k][column], in float32.
//
// This one product takes shots from their samples to their scores, and their posteriors back to the
// classes' spectra. The host cuts each stage into jobs of at most TILE rows and STRIP columns. A group
// of STRIP items takes a job, and each item keeps 8 x 8 sums in registers. A job's places count quads.

// Values of k that pass through shared memory at once.
#define DEPTH 16
// The quads of a slice for each k. A spare one spreads a column over the banks.
#define LEFT_PITCH (TILE / 4 + 1)
#define RIGHT_PITCH (STRIP / 4 + 1)
#define SLICES (DEPTH * (LEFT_PITCH + RIGHT_PITCH))

// A factor's lines are its rows or columns. If it `is_across`, lines lie side by side in memory and
// `step` leads to the next k. Otherwise `step` leads to the next line, and values of k lie side by
// side, in runs of STRIP that start `leap` apart.
#define UNBROKEN (STRIP / 4)

// Copies the slice that starts at k = done into shared memory, as [k][line]. Beyond the factor it is 0.
FUNCTION void load_slice(LOCAL Quad *slice, u32 width, GLOBAL const Quad *factor, u32 step, int is_across,
                         u64 leap, int n_lines, int depth, u32 done) {
    u32 pitch = width + 4, side_by_side = (is_across ? width : DEPTH) / 4;
    u32 near = ITEM % side_by_side, far = ITEM / side_by_side;
    int line = is_across ? 4 * near : far, k = is_across ? far : 4 * near;
    GLOBAL const Quad *from = factor + (far * step + near);
    u64 start = is_across ? (u64)done * step : done / STRIP * leap + done % STRIP / 4;
    UNROLL for (u32 n = 0; n < DEPTH * width / 4 / GROUP; n++) {
        int more = n * (GROUP / side_by_side), more_lines = is_across ? 0 : more, more_k = more - more_lines;
        int is_within = line < n_lines - more_lines && k < depth - (int)done - more_k;
        Quad quad = is_within ? from[start + more * step] : splat(0.0f);
        if (is_across) {
            (slice + (k * pitch + line) / 4)[more * pitch / 4] = quad;
        } else {
            LOCAL float *to = (LOCAL float *)slice + (k * pitch + line) + more;
            to[0] = quad.x;
            to[pitch] = quad.y;
            to[2 * pitch] = quad.z;
            to[3 * pitch] = quad.w;
        }
    }
}

// Columns of `right` from `n_filled` on count as 0.
FUNCTION void multiply(LOCAL Quad *slices, Job job, GLOBAL const Quad *left, int left_across, u64 left_leap,
                       GLOBAL const Quad *right, int right_across, u64 right_leap, u32 n_filled,
                       GLOBAL Quad *out) {
    LOCAL Quad *left_slice = slices, *right_slice = slices + DEPTH * LEFT_PITCH;
    // An item's two quads of columns lie half a strip apart, so that neighbours read neighbours.
    u32 first_row = ITEM / (STRIP / 8) * 8, near = ITEM % (STRIP / 8), far = near + STRIP / 8;
    Octet sums[8];
    UNROLL for (u32 row = 0; row < 8; row++) sums[row] = join(splat(0.0f), splat(0.0f));

    // While one group waits for its slices, the others on its unit multiply.
    for (u32 done = 0; done < job.depth; done += DEPTH) {
        load_slice(left_slice, TILE, left + job.left, job.left_step, left_across, left_leap, job.n_rows,
                   job.depth, done);
        load_slice(right_slice, STRIP, right + job.right, job.right_step, right_across, right_leap, n_filled,
                   job.depth, done);
        SYNC();
        // Rows and values of k that only fill up a slice cost no time.
        u32 end = first_row < job.n_rows ? min((u32)DEPTH, job.depth - done) : 0;
        for (u32 run = 0; run < end; run += 4) {
            UNROLL for (u32 n = 0; n < 4; n++) {
                u32 k = run + n;
                Octet columns = join(right_slice[k * RIGHT_PITCH + near], right_slice[k * RIGHT_PITCH + far]);
                UNROLL for (u32 row = 0; row < 8; row += 4) {
                    Quad rows = left_slice[k * LEFT_PITCH + (first_row + row) / 4];
                    sums[row] = add_multiple(sums[row], rows.x, columns);
                    sums[row + 1] = add_multiple(sums[row + 1], rows.y, columns);
                    sums[row + 2] = add_multiple(sums[row + 2], rows.z, columns);
                    sums[row + 3] = add_multiple(sums[row + 3], rows.w, columns);
                }
            }
        }
        SYNC();
    }

    UNROLL for (u32 row = 0; row < 8; row++) {
        GLOBAL Quad *line = out + job.out + (u64)(first_row + row) * job.out_step;
        if (first_row + row < job.n_rows && 4 * near < job.n_columns) line[near] = sums[row].lo;
        if (first_row + row < job.n_rows && 4 * far < job.n_columns) line[far] = sums[row].hi;
    }
}

// Each kernel has a group for each job and each strip, or the last for each job and each piece.
#define JOB jobs[z.first_job + GROUP_ID % z.n_jobs]
#define PART (GROUP_ID / z.n_jobs)
#define IN_STRIP(rows) ((u64)PART * (rows) * (STRIP / 4))

// spectra[m][ring] = sum of sample * exp(i m phi)
KERNEL transform(Sizes z, IN(Job, jobs), IN(Quad, ring_waves), IN(Quad, samples), OUT(Quad, spectra)) {
    SHARED Quad slices[SLICES];
    multiply(slices, JOB, ring_waves, 1, 0, samples + IN_STRIP(4 * z.n_folds), 0, UNBROKEN,
             z.n_shots - PART * STRIP, spectra + IN_STRIP(SPECTRUM_ROWS));
}

// harmonics[m][t] = sum of spectra[m][ring] * the class's, over the rings
KERNEL correlate(Sizes z, IN(Job, jobs), IN(Quad, class_spectra), IN(Quad, spectra), OUT(Quad, harmonics)) {
    SHARED Quad slices[SLICES];
    multiply(slices, JOB, class_spectra, 1, 0, spectra + IN_STRIP(SPECTRUM_ROWS), 1, 0, STRIP,
             harmonics + IN_STRIP(HARMONIC_ROWS));
}

// by_state[theta][t] = Re sum of harmonics[m][t] * exp(i m theta)
KERNEL to_states(Sizes z, IN(Job, jobs), IN(Quad, phases), IN(Quad, harmonics), OUT(Quad, by_state)) {
    SHARED Quad slices[SLICES];
    multiply(slices, JOB, phases, 1, 0, harmonics + IN_STRIP(HARMONIC_ROWS), 1, 0, STRIP,
             by_state + IN_STRIP(z.n_states));
}

// harmonics[m][t] = sum of by_state[theta][t] * exp(-i m theta)
KERNEL from_states(Sizes z, IN(Job, jobs), IN(Quad, phases), IN(Quad, by_state), OUT(Quad, harmonics)) {
    SHARED Quad slices[SLICES];
    multiply(slices, JOB, phases, 0, UNBROKEN, by_state + IN_STRIP(z.n_states), 1, 0, STRIP,
             harmonics + IN_STRIP(HARMONIC_ROWS));
}

// pieces[m][t][ring] = sum of harmonics[m][t] * spectra[m][ring] over PIECE shots, for each of the four
// pairs of a real and an imaginary part.
KERNEL gather(Sizes z, IN(Job, jobs), IN(Quad, harmonics), IN(Quad, spectra), OUT(Quad, pieces)) {
    SHARED Quad slices[SLICES];
    Job job = JOB;
    job.depth = min((u32)PIECE, z.n_shots - PART * PIECE);
    u64 left_leap = (u64)HARMONIC_ROWS * (STRIP / 4), right_leap = (u64)SPECTRUM_ROWS * (STRIP / 4);
    u32 strip = PART * (PIECE / STRIP);
    multiply(slices, job, harmonics + strip * left_leap, 0, left_leap, spectra + strip * right_leap, 0,
             right_leap, job.n_columns, pieces + (u64)PART * HARMONIC_ROWS * (z.n_rings / 2));
}
