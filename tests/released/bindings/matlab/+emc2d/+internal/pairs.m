function list = pairs(list)
    % Name-value arguments as a cell array with the names in its first row.
    list = cellfun(@emc2d.internal.chars, list, 'UniformOutput', false);
    if mod(numel(list), 2) ~= 0 || ~iscellstr(list(1:2:end))
        error('emc2d:argument', 'options come in pairs of a name and a value');
    end
    list = reshape(list, 2, numel(list) / 2);
end
