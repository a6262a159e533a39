function rows = describe(table)
    % EMC2D.DESCRIBE  List the library's 'options', 'facts', 'arrays' or 'devices'.
    %   ROWS = EMC2D.DESCRIBE(TABLE) is a struct array with fields such as name, default and help.
    %   An array's axes are given in C's order.
    lines = regexp(emc2d_mex('list', emc2d.internal.chars(table)), '[^\n]+', 'match');
    cells = regexp(lines, '\t', 'split');
    rows = cell2struct(vertcat(cells{2:end}), cells{1}, 2);
end
