  registry:
    local:
      enabled: true
      username: site
      password: {file: local-password}
      images: [lab.test/app:1, lab.test/app:2, lab.test/app:3]
  addons:
    - {name: widgets, manifest: widgets.yaml, namespace: widgets}
    - {name: web, chart: chart, values: [values.yaml], namespace: web, timeout: 2m}
  hooks:
    - {name: last, when: after-install, script: note.sh}
    - name: first
      when: before-install
      script: note.sh
      files: [{source: motd, target: /etc/site/motd, mode: "0644"}]
    - {name: masters, when: before-install, role: master, script: note.sh}
    - {name: gate, when: before-install, role: node, script: note.sh}
    - {name: leaving, when: before-remove, script: note.sh}
    - {name: left, when: after-remove, script: note.sh}
