"""A job file that is both read and run."""

PIPELINE = """\
defaults: {cache: true, time: 1h..3h, setup: module load fastp bwa samtools}
steps:
  trim:
    each-row: samples.tsv
    key: sample
    in: "{fastq}"
    temp: trim/{sample}.fq.gz
    command: [fastp, -i, "{fastq}", -o, "trim/{sample}.fq.gz"]
  align:
    after-each: trim
    cpus: 8
    mem: 8G..32G
    in: ["trim/{sample}.fq.gz", ref/]
    out: bam/{sample}.bam
    shell: bwa mem -t $JOBYARD_CPUS ref/hg38.fa trim/{sample}.fq.gz | samtools sort -o bam/{sample}.bam
  summary:
    after: align
    in: [summarise.py, bam/]
    out: counts.tsv
    command: [python, summarise.py, bam, counts.tsv]
"""
