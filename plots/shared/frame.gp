# The page, from the top: heading, setting, legend, plot, axis and notes.
leading = 1.22
key_top = margin + leading * (heading_count * heading_size + setting_count * setting_size) + 2
floor_y = margin + leading * note_count * note_size + (note_count ? 2 : 0) + bottom
height = ceil(floor_y + plot_height + headroom + 5 + (key_size + 2.5) * key_rows + key_top)
if (format eq 'pdf') {
    set terminal pdfcairo noenhanced size (width + 0.01) / 72 in, (height + 0.01) / 72 in \
        font font_of(7) fontscale 0.75
    stroke = 2.0; dot = 1.0; dash = 3.0; tick_scale = 0.5
}
if (format eq 'png') {
    set terminal pngcairo noenhanced size int(width * 300 / 72), int(height * 300 / 72) \
        font font_of(7) fontscale 300 / 96.0
    stroke = 300 / 72.0; dot = 300 / 72.0; dash = 3.0; tick_scale = 0.5
}
if (format eq 'svg') {
    set terminal svg noenhanced size int(width), height dynamic font font_of(7) background 'white'
    stroke = 1.0; dot = 1.0; dash = 2.0; tick_scale = 0.35
}
set output name . '.' . format
set lmargin at screen x_at(left)
set rmargin at screen x_at(width - right)
set bmargin at screen y_at(floor_y)
set tmargin at screen y_at(floor_y + plot_height)
unset key
set border 3 linewidth 0.5 * stroke
set tics nomirror out scale tick_scale, 0
set xtics offset 0, (format eq 'svg' ? 0.55 : 0.3)
set ytics offset 0.4, 0
set grid ytics linetype 1 linecolor rgb '#e6e6e6' linewidth 0.4 * stroke
set samples 200
set dashtype 20 (4 * dash, 2.5 * dash)
set dashtype 21 (0.6 * dash, 2 * dash)
set dashtype 22 (6 * dash, 2 * dash, 0.6 * dash, 2 * dash)

y = height - margin
do for [i = 1:heading_count] {
    set label heading[i] at screen x_at(margin), y_at(y - heading_size / 2.0) \
        font font_of(heading_size)
    y = y - leading * heading_size
}
do for [i = 1:setting_count] {
    set label setting[i] at screen x_at(margin), y_at(y - setting_size / 2.0) \
        font font_of(setting_size) textcolor rgb '#444444'
    y = y - leading * setting_size
}
do for [i = 1:note_count] {
    set label note[i] at screen x_at(margin), \
        y_at(margin + leading * note_size * (note_count - i + 0.5)) \
        font font_of(note_size) textcolor rgb '#444444'
}
set label x_label at screen x_at((left + width - right) / 2), y_at(floor_y - bottom + 6) center \
    font font_of(7.5)
set label y_label at screen x_at(margin + 4), y_at(floor_y + plot_height / 2.0) \
    center rotate by 90 font font_of(7.5)

# Error bars are drawn as vectors, since gnuplot's own rub out what lies around their points.
set style arrow 1 heads size screen x_at(1.6), 90 fixed nofilled linewidth 0.6 * stroke \
    linecolor rgb variable
rgb(hex) = int('0x' . hex[2:])

# Line style i is series i. Simulated series are dashed, with open marks.
dash_of(kind) = kind eq 'dashed' || kind eq 'open box' ? 20 : kind eq 'dotted' ? 21 : \
    kind eq 'dash-dotted' ? 22 : 1
has_point(i) = mark[i] eq 'filled' || mark[i] eq 'open'
point_of(i) = shape[i] - (mark[i] eq 'open')
point_size(i) = has_point(i) ? (shape[i] < 8 ? 0.62 : 0.8) * dot * (x_whole ? 0.75 : 1) : 0
do for [i = 1:series_count] {
    set style line i linecolor rgb colour[i] \
        linewidth 0.9 * stroke pointtype point_of(i) pointsize point_size(i) \
        dashtype dash_of(line[i])
}
do for [k = 1:key_text_count] {
    i = key_series[k]
    x0 = key_x[k]
    y = height - key_top - (key_size + 2.5) * (key_row[k] - 0.5)
    boxed = i && strstrt(mark[i], 'box')
    set label key_text[k] at screen x_at(x0 + key_sample), y_at(y) font font_of(key_size)
    if (boxed) {
        set object rectangle from screen x_at(x0 + 0.5), y_at(y - 2.7) \
            to screen x_at(x0 + key_sample - 3.5), y_at(y + 2.7) \
            fillcolor rgb (mark[i] eq 'box' ? colour[i] : 'white') fillstyle solid border \
                linecolor rgb colour[i] \
            linewidth 0.8 * stroke dashtype dash_of(mark[i])
    }
    if (i && line[i] ne '') {
        set arrow from screen x_at(x0), y_at(y) \
            to screen x_at(x0 + key_sample - 3), y_at(y) nohead linestyle i
    }
    if (i && has_point(i)) {
        set label '' at screen x_at(x0 + (key_sample - 3) / 2.0), y_at(y) \
            front point pointtype point_of(i) \
            pointsize point_size(i) linecolor rgb colour[i] linewidth 0.7 * stroke
    }
}
