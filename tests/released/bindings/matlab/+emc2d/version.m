function text = version()
    % EMC2D.VERSION  The library's version, as 'major.minor.patch'.
    text = emc2d_mex('version');
end
