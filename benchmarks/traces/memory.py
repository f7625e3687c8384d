"""The memory of real programs, most of them from genomics workflows: `python -m benchmarks.traces.memory` records it.

The inputs are small and made up, so a run takes seconds. It is sampled 20 times a second, and its clock is stretched
to give a task of minutes with a sample every 2 seconds. The runs have no limit, and one that lasts too long is stopped.
"""

import gzip
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.measuring import scratch_folder

TRACES = Path(__file__).with_name("memory.csv.gz")
INTERVAL, STRETCH, MAX_SAMPLES = 0.05, 40, 240

PREPARE = """
    wgsim -S 1 -N 150000 -1 100 -2 100 genome.fa 1.fq 2.fq
    head -n 80000 1.fq >few1.fq; head -n 80000 2.fq >few2.fq
    minimap2 -t1 -ax sr genome.fa 1.fq 2.fq >reads.sam
    samtools sort -l1 -o reads.bam reads.sam; samtools index reads.bam; samtools faidx genome.fa
    seqkit sliding -s 700 -W 900 genome.fa >genes.fa; seqkit translate genes.fa | tr -d '*' >proteins.fa
    tar -c -C /usr include | head -c 24M >headers.tar
    awk 'BEGIN {for (i = 0; i < 2000000; i++) print rand() "," i ",k" int(100000 * rand())}' >numbers.csv
"""


def python(program):
    return f"{shlex.quote(sys.executable)} -c {shlex.quote(program)}"


# Some read what earlier ones wrote.
PROGRAMS = {
    "bwa index": "bwa index genome.fa",
    "bwa mem": "bwa mem -K 4000000 genome.fa few1.fq few2.fq | samtools sort -o out.bam",
    "bwa aln": "bwa aln genome.fa few1.fq >1.sai; bwa samse genome.fa 1.sai few1.fq",
    "samtools sort": "samtools sort -n -o out.bam reads.sam",
    "samtools markdup": "samtools collate -Ou reads.bam t | samtools fixmate -mu - - | samtools sort -u | "
    "samtools markdup - out.bam",
    "fastqc": "fastqc -o . 1.fq",
    "jellyfish": "jellyfish count -m 25 -s 2M -C -o out.jf 1.fq",
    "kallisto index": "kallisto index -i genes.idx genes.fa",
    "velveth": "velveth velvet 25 -fastq few1.fq few2.fq",
    "bedtools": "bedtools bamtobed -i reads.bam >reads.bed; bedtools sort -i reads.bed; "
    "bedtools genomecov -ibam reads.bam",
    "sort": "LC_ALL=C sort -T . --parallel 1 -S 120M numbers.csv",
    "xz": "head -c 10M headers.tar | xz -7",
    "sqlite3": "sqlite3 :memory: 'CREATE TABLE t (a, b, c)' '.import --csv numbers.csv t' 'CREATE INDEX i ON t (c)'",
    "g++": "printf '#include <regex>\\nint f() { return std::regex(\"a\").mark_count(); }' | g++ -O1 -xc++ -c -",
    "pandas": python(
        "import pandas as p\nt = p.read_csv('numbers.csv', header=None)\n"
        "for c in 0, 2: t.sort_values(c).groupby(2).mean()"
    ),
    "numpy": python(
        "import numpy as n\na = n.loadtxt('numbers.csv', delimiter=',', usecols=(0, 1))\n"
        "for _ in range(12): n.fft.fft(n.sort(a[:, 0]))"
    ),
    "python leak": python("kept = []\nfor i in range(4000): kept.append([sum(range(60)) * j for j in range(1000)])"),
    "bowtie2-build": "bowtie2-build-s genome.fa bt",
    "bowtie2": "bowtie2-align-s -x bt -1 few1.fq -2 few2.fq | samtools view -bo out.bam",
    "hisat2-build": "hisat2-build-s genome.fa ht",
    "STAR index": "mkdir star; STAR --runMode genomeGenerate --genomeDir star --genomeFastaFiles genome.fa "
    "--genomeSAindexNbases 10",
    "STAR": "STAR --genomeDir star --readFilesIn 1.fq --outSAMtype BAM SortedByCoordinate --limitBAMsortRAM 500000000",
    "minimap2": "minimap2 -t1 -K 10M -ax sr genome.fa 1.fq 2.fq",
    "fastp": "fastp -w 1 -i 1.fq -I 2.fq -o a.fq.gz -O b.fq.gz",
    "bcftools": "bcftools mpileup -r 1 -Ou -f genome.fa reads.bam | bcftools call -mv",
    "freebayes": "freebayes -r 1:1-400000 -f genome.fa reads.bam",
    "diamond": "diamond makedb -p1 --in proteins.fa -d db; diamond blastp -p1 --fast -d db -q proteins.fa",
    "cd-hit": "cd-hit-est -i genes.fa -o clusters",
    "vsearch": "vsearch --threads 1 --fastx_uniques 1.fq --fastaout u.fa; "
    "vsearch --makeudb_usearch u.fa --output u.udb",
    "seqkit": "seqkit -j1 sort -s 1.fq 2.fq | seqkit -j1 rmdup -s",
    "velvetg": "velvetg velvet",
    "zstd": "head -c 10M headers.tar | zstd -19",
    "perl": "perl -F, -ne 'push @{$n{$F[2]}}, $F[0]; END { @$_ = sort @$_ for values %n }' numbers.csv",
    "jq": "head -n 600000 numbers.csv | jq -Rn '[inputs | split(\",\")] | group_by(.[2]) | length'",
    "scikit-learn": python(
        "import numpy as n, sklearn.ensemble as e\na = n.random.rand(30000, 10)\n"
        "e.ExtraTreesRegressor(25).fit(a, a.sum(1)).predict(a)"
    ),
    "node leak": "node -e 'k = []; for (i = 0; i < 3e6; i++) k.push({i, s: JSON.stringify([i, Math.random()])})'",
}


def write_genome(path):
    """Write four random chromosomes of a million bases."""
    rng, bases = np.random.default_rng(0), np.frombuffer(b"ACGT", np.uint8)
    path.write_bytes(b"".join(b">%d\n%s\n" % (name, rng.choice(bases, 10**6).tobytes()) for name in range(1, 5)))


def resident_kib(pid):
    """Add up the memory of a process and its descendants."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") // 1024 + sum(map(resident_kib, children))


def samples_of(command, folder):
    samples = []
    with subprocess.Popen(["sh", "-ec", command], cwd=folder, stdout=subprocess.DEVNULL, start_new_session=True) as run:
        try:
            while len(samples) < MAX_SAMPLES:
                time.sleep(INTERVAL - time.monotonic() % INTERVAL)
                used = resident_kib(run.pid)
                if run.poll() is not None:
                    break
                samples.append(used)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
    if run.returncode > 0:
        raise SystemExit(f"`{command}` ended with status {run.returncode}")
    return samples


if __name__ == "__main__":
    lines = ["program,timestamp,resident_kib"]
    with scratch_folder() as folder:
        write_genome(folder / "genome.fa")
        subprocess.run(["sh", "-ec", PREPARE], cwd=folder, stdout=subprocess.DEVNULL, check=True)
        for program, command in PROGRAMS.items():
            used = samples_of(command, folder)
            lines += [f"{program},{number * INTERVAL * STRETCH:g},{kib}" for number, kib in enumerate(used)]
    TRACES.write_bytes(gzip.compress("\n".join([*lines, ""]).encode(), mtime=0))
