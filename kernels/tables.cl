// Expand and compress: between the patterns and the tables of a slab.

// table = V = scale * A U / reference or, unless MIXED, its logarithm to base 2. An item for each value.
KERNEL expand(Sizes z, IN(double, patterns), IN(PixelPlace, pixels), IN(PixelLevel, levels),
              IN(StateView, states), OUT(float, table)) {
    u32 index = z.first + TABLE_COLUMN;
    PixelLevel level = levels[TABLE_PIXEL];
    double value = sample(z, patterns, pixels[TABLE_PIXEL], states[index], index) / level.reference;
#if MIXED
    table[(u64)TABLE_PIXEL * z.width + TABLE_COLUMN] = value;
#else
    table[(u64)TABLE_PIXEL * z.width + TABLE_COLUMN] = log2((float)GREATER(level.least, value));
#endif
}

// merged /= A U, which gives the derivative that compress spreads. An item for each value.
KERNEL derive(Sizes z, IN(PixelLevel, levels), IN(StateView, states), IN(float, table), OUT(float, merged)) {
    u64 at = (u64)TABLE_PIXEL * z.width + TABLE_COLUMN;
    if (merged[at] == 0.0f) return;
    float value = MIXED ? table[at] : exp2(table[at]);
    float scale = states[z.first + TABLE_COLUMN].scale, reference = levels[TABLE_PIXEL].reference;
    merged[at] = merged[at] / value * (scale / reference);
}

// gain[class][voxel] += A' merged. Each voxel looks for the pixels that land beside it, so nothing
// is added atomically. An item for each voxel and CLASS_RUN classes.
KERNEL compress(Sizes z, IN(CellPixel, cell_pixels), IN(u32, cell_starts), IN(StateView, states),
                IN(float, merged), OUT(double, gain)) {
    u32 size = z.image_size, n_runs = (z.n_classes + CLASS_RUN - 1) / CLASS_RUN;
    u64 item = (u64)GROUP_ID * GROUP + ITEM;
    if (item >= (u64)size * size * n_runs) return;
    u32 voxel = item / n_runs, first_class = item % n_runs * CLASS_RUN;
    float centre = size / 2, u = voxel / size - centre, v = voxel % size - centre;
    float found[CLASS_RUN] = {0.0f};
    u32 end = min(z.first + z.width, z.n_states);
    for (u32 rotated = z.first - z.first % z.n_classes; rotated < end; rotated += z.n_classes) {
        float c = states[rotated].cos, s = states[rotated].sin, reach = fabs(c) + fabs(s);
        float x = centre + u * c + v * s, y = centre - u * s + v * c;
        int low = max((int)(y - reach), 0), high = min((int)(y + reach), (int)size - 1);
        for (int m = max((int)(x - reach), 0); low <= high && m <= min((int)(x + reach), (int)size - 1); m++) {
            for (u32 at = cell_starts[m * size + low]; at < cell_starts[m * size + high + 1]; at++) {
                CellPixel near = cell_pixels[at];
                float along_u = 1.0f - fabs(near.x * c - near.y * s - u);
                float along_v = 1.0f - fabs(near.x * s + near.y * c - v);
                if (along_u <= 0.0f || along_v <= 0.0f) continue;
                UNROLL for (u32 k = 0; k < CLASS_RUN; k++) {
                    // A state before the slab wraps round to a large number.
                    u32 column = rotated + first_class + k - z.first;
                    if (column < z.width)
                        found[k] += along_u * along_v * merged[near.pixel * z.width + column];
                }
            }
        }
    }
    UNROLL for (u32 k = 0; k < CLASS_RUN; k++)
        if (first_class + k < z.n_classes)
            gain[(u64)(first_class + k) * size * size + voxel] += found[k];
}
