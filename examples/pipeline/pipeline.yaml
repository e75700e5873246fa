# The mean temperature of each sample until noon, from loggers that repeat and shuffle their readings.
#
#   jobyard run -f pipeline.yaml    # writes results/summary.tsv
#
# Then change a row of samples.tsv and run it again: only that sample and the summary are redone.

name: temperatures
defaults: {cache: true, time: 00:05:00}
steps:
  record:
    each-row: samples.tsv
    key: sample
    temp: results/raw/{sample}.tsv
    command: python3 record.py {sample} {start} {heated} results/raw/{sample}.tsv
  clean:
    after-each: record
    in: results/raw/{sample}.tsv
    out: results/clean/{sample}.tsv
    shell: sort --unique results/raw/{sample}.tsv > results/clean/{sample}.tsv
  average:
    after-each: clean
    in: results/clean/{sample}.tsv
    out: results/means/{sample}.tsv
    command: [python3, average.py, --until, 12:00:00, "results/clean/{sample}.tsv", "results/means/{sample}.tsv"]
  summary:
    after: average
    in: [samples.tsv, results/means/]
    out: results/summary.tsv
    command: [python3, summarise.py, samples.tsv, results/means, results/summary.tsv]
