function value = whole(name, value)
    % One whole number as an int64, which a plain conversion would round.
    if ~(isnumeric(value) && isreal(value) && isscalar(value) && int64(full(value)) == value)
        error('emc2d:argument', '%s must be one whole number', name);
    end
    value = int64(full(value));
end
