version: "2"
run:
  timeout: 15m
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nilerr, nolintlint, unconvert, usestdlibvars]
  settings:
    depguard:
      rules:
        everywhere:
          deny:
            - {pkg: k8s.io/kubernetes, desc: use the published staging modules}
        runtime:
          files: ["${config-path}/runtime/**"]
          deny:
            - {pkg: github.com/installer/installer/cmd, desc: imports run cmd > runtime > pkg > internal and templates}
        pkg:
          files: ["${config-path}/pkg/**"]
          deny:
            - {pkg: github.com/installer/installer/cmd, desc: imports run cmd > runtime > pkg > internal and templates}
            - {pkg: github.com/installer/installer/runtime, desc: imports run cmd > runtime > pkg > internal and templates}
        leaves:
          files: ["${config-path}/internal/**", "${config-path}/templates/**"]
          deny:
            - {pkg: github.com/installer/installer/cmd, desc: imports run cmd > runtime > pkg > internal and templates}
            - {pkg: github.com/installer/installer/runtime, desc: imports run cmd > runtime > pkg > internal and templates}
            - {pkg: github.com/installer/installer/pkg, desc: imports run cmd > runtime > pkg > internal and templates}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
