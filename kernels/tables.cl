// Expand and compress: between the class images and the tables of a slab.

// table = V or, unless MIXED, its logarithm to base 2. An item for each value.
KERNEL expand(Sizes z, IN(double, images), IN(Pixel, pixels), IN(State, states), OUT(float, table)) {
    u32 index = z.first + TABLE_COLUMN;
    Pixel pixel = pixels[TABLE_PIXEL];
    State state = states[index];
    double value = state.scale * sample(z, images, pixel, state, index) / pixel.reference;
#if MIXED
    table[(u64)TABLE_PIXEL * z.width + TABLE_COLUMN] = value;
#else
    table[(u64)TABLE_PIXEL * z.width + TABLE_COLUMN] = log2((float)GREATER(pixel.least, value));
#endif
}

// Divides the signal photons by A I, which gives the derivative that compress spreads.
KERNEL derive(Sizes z, IN(Pixel, pixels), IN(State, states), IN(float, table), OUT(float, sums)) {
    u64 at = (u64)TABLE_PIXEL * z.width + TABLE_COLUMN;
    if (sums[at] == 0.0f) return;
    float value = MIXED ? table[at] : exp2(table[at]);
    sums[at] *= states[z.first + TABLE_COLUMN].scale / (value * pixels[TABLE_PIXEL].reference);
}

// A pixel in use. They are sorted by the cell of the grid in which they lie before any rotation.
typedef struct {
    double x, y;
    u64 pixel;
} Spot;

// gain[half set][class][voxel] += A' sums. Each voxel looks for the pixels that land beside it, so
// nothing is added atomically. An item for each voxel and CLASS_RUN classes.
KERNEL compress(Sizes z, IN(Spot, spots), IN(u32, cell_starts), IN(State, states), IN(float, sums),
                OUT(double, gain)) {
    u32 size = z.image_size, n_runs = (z.n_classes + CLASS_RUN - 1) / CLASS_RUN;
    u64 item = (u64)GROUP_ID * GROUP + ITEM;
    if (item >= (u64)size * size * n_runs) return;
    u32 voxel = item / n_runs, first_class = item % n_runs * CLASS_RUN;
    double centre = size / 2, u = voxel / size - centre, v = voxel % size - centre;
    double found[CLASS_RUN] = {0.0};
    u32 end = min(z.first + z.width, z.n_states);
    for (u32 rotated = z.first - z.first % z.n_classes; rotated < end; rotated += z.n_classes) {
        double c = states[rotated].cos, s = states[rotated].sin, reach = fabs(c) + fabs(s);
        double x = centre + u * c + v * s, y = centre - u * s + v * c;
        int low = max((int)(y - reach), 0), high = min((int)(y + reach), (int)size - 1);
        for (int m = max((int)(x - reach), 0); low <= high && m <= min((int)(x + reach), (int)size - 1); m++) {
            for (u32 at = cell_starts[m * size + low]; at < cell_starts[m * size + high + 1]; at++) {
                Spot spot = spots[at];
                double along_u = 1.0 - fabs(spot.x * c - spot.y * s - u);
                double along_v = 1.0 - fabs(spot.x * s + spot.y * c - v);
                if (along_u <= 0.0 || along_v <= 0.0) continue;
#pragma unroll
                for (u32 k = 0; k < CLASS_RUN; k++) {
                    // A state before the slab wraps round to a large number.
                    u32 column = rotated + first_class + k - z.first;
                    if (column < z.width)
                        found[k] += along_u * along_v * sums[spot.pixel * z.width + column];
                }
            }
        }
    }
#pragma unroll
    for (u32 k = 0; k < CLASS_RUN; k++)
        if (first_class + k < z.n_classes)
            gain[(u64)(z.half_set * z.n_classes + first_class + k) * size * size + voxel] += found[k];
}
