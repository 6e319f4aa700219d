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
          files: ["**/runtime/**"]
          deny:
            - {pkg: github.com/installer/installer/cmd, desc: imports run cmd > runtime > pkg > templates}
        pkg:
          files: ["**/pkg/**", "**/templates/**"]
          deny:
            - {pkg: github.com/installer/installer/cmd, desc: imports run cmd > runtime > pkg > templates}
            - {pkg: github.com/installer/installer/runtime, desc: imports run cmd > runtime > pkg > templates}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
