function stop = says_stop(progress, plan)
    % Calls a progress function, which need not return anything, and says whether it returned true.
    ans = false; %#ok<NOANS>
    progress(plan);
    stop = islogical(ans) && isequal(ans, true); %#ok<NOANS>
end
