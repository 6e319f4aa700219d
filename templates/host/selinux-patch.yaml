# SELinux lets a confined container read none of the host's files.
spec:
  securityContext:
    seLinuxOptions: {type: spc_t}
