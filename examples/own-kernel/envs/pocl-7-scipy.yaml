extends: pocl-7
conda: [scipy]  # the reference uses it
