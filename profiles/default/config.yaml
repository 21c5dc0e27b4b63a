# Snakemake reads this for every run of the Snakefile beside it.

rerun-incomplete: true  # after a crash, the same command resumes
keep-going: true        # one method's failure costs no other its progress
scheduler: greedy
rerun-triggers: [mtime] # planning follows code, settings and libraries, and more finely
