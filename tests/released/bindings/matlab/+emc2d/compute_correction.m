function correction = compute_correction(x, y, z, area, polarisation)
    % EMC2D.COMPUTE_CORRECTION  Each pixel's solid angle times its polarisation factor.
    %   C = EMC2D.COMPUTE_CORRECTION(X, Y, Z, AREA, POLARISATION) has the size of X. The sample is at
    %   the origin and the beam runs along Z, which may be one number for all pixels. The positions and
    %   a pixel's AREA share one unit of length. POLARISATION is 'x' (the default), 'y' or 'none'.
    if nargin < 5
        polarisation = 'x';
    end
    if ~any(strcmp(polarisation, {'x', 'y', 'none'}))
        error('emc2d:argument', 'polarisation must be ''x'', ''y'' or ''none''');
    end
    if isscalar(z)
        z = repmat(z, size(x));
    end
    correction = emc2d_mex('compute_correction', emc2d.internal.reals('x', x), ...
                           emc2d.internal.reals('y', y, size(x)), emc2d.internal.reals('z', z, size(x)), ...
                           emc2d.internal.reals('area', area, 1), char(polarisation));
    correction = reshape(correction, size(x));
end
