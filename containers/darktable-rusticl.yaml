extends: rusticl
debian:
  - darktable
