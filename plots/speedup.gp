# Speedup of a plan and its baselines. It reads speedup.csv, and `heading` and `baseline` above.
set encoding utf8
set datafile separator comma
set datafile columnheaders
set title heading noenhanced
set xlabel 'partitions × replicas × threads' offset 0, -0.8
set bmargin 4.2
set ylabel 'speedup over ' . baseline noenhanced
set border 3
set tics nomirror
set xtics scale 0
set grid ytics linecolor '#dddddd' linetype 1
set key top left reverse Left samplen 1.5
set boxwidth 0.36
stats 'speedup.csv' using 7 name 'simulated' nooutput
speedup(row) = strcol(8) eq '' ? 0 : real(strcol(8))
stats 'speedup.csv' using (speedup(0)) name 'measured' nooutput
set xrange [-0.6:simulated_records - 0.4]
set yrange [0:1.35 * (simulated_max > measured_max ? simulated_max : measured_max)]
gap = measured_max > 0 ? 0.2 : 0

do for [format in 'pdf svg png'] {
    if (format eq 'pdf') { set terminal pdfcairo size 3.5in, 2.6in font 'sans,11' }
    if (format eq 'svg') { set terminal svg size 525, 390 font 'sans,14' background 'white' }
    if (format eq 'png') { set terminal pngcairo size 1050, 780 font 'sans,22' linewidth 2 }
    set output 'speedup.' . format
    plot 'speedup.csv' using 0:(0):xtic(strcol(1) . "\n" . strcol(2)) with dots notitle, \
         '' using ($0 - gap):7 with boxes \
             fillstyle pattern 4 linecolor '#777777' title 'simulated', \
         '' using ($0 - gap):7:(sprintf('%.2f', $7)) with labels offset 0, 0.6 notitle, \
         '' using ($0 + gap):(speedup(0)) with boxes \
             fillstyle solid linecolor '#0072b2' title (gap > 0 ? 'measured' : ''), \
         '' using ($0 + gap):(speedup(0)):(speedup(0) > 0 ? sprintf('%.2f', speedup(0)) : '') \
             with labels offset 0, 0.6 notitle
    unset output
}
