"""The commands as typed functions, from whose signatures the command line is made.

Each checks its options and only then imports its namesake in `commands/`, so that `import bigpca`
and `bigpca --help` load nothing heavy. None as an option's value means that it is left out.
"""
