function value = chars(value)
    % MATLAB's strings as the character arrays that the MEX file reads. Anything else is unchanged.
    if isa(value, 'string')
        value = convertStringsToChars(value);
    end
end
