start_column = 'start_s'
end_column = 'end_s'
stats data using 'end_s' name 'ends' nooutput
x_scale = time_scale(ends_max)
x_label = 'time (' . time_unit(ends_max) . ')'
x_most = ends_max * x_scale

# Micro-batches are numbered where there is room.
tag(v) = strcol('micro_batch') ne '' && strcol('part') ne 'send' ? strcol('micro_batch') : ''
fits(v) = tag(0) ne '' && box_width(0) > 3.5 * strlen(tag(0)) + 1.5
middle(v) = (box_start(0) + box_end(0)) / 2
ink(v) = strcol('part') eq 'forward' ? 0xffffff : 0
extras = ", data using (middle(0)):(fits(0) ? lane(0) : NaN):(tag(0)):(ink(0)) \
    with labels textcolor rgb variable font font_of(6)"
load 'lanes.gp'
