function values = reals(name, values, shape)
    % Real numbers of any class as full doubles. If SHAPE is given they must have that size, but for
    % a row in place of a column.
    if ~(isnumeric(values) || islogical(values)) || ~isreal(values)
        error('emc2d:argument', '%s must hold real numbers', name);
    end
    if nargin > 2
        padded = @(axes) [axes, ones(1, ndims(values) + numel(shape) - numel(axes))];
        is_vector = numel(shape) == 1 || (numel(shape) == 2 && any(shape == 1));
        as_vectors = is_vector && isvector(values) && numel(values) == prod(shape);
        if ~as_vectors && ~isequal(padded(size(values)), padded(shape))
            error('emc2d:argument', '%s has the size %s, but needs %s', ...
                  name, mat2str(size(values)), mat2str(shape));
        end
    end
    values = full(double(values));
end
