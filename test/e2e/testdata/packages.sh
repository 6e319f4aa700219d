#!/bin/sh
# packages.sh VERSION: install /root/package, which has Kubernetes' programs in usr/bin, as a deb laid out like upstream's.
set -eu
cd /root/package
mkdir -p DEBIAN usr/lib/systemd/system/kubelet.service.d
printf 'Package: kubernetes\nVersion: %s\nArchitecture: all\nMaintainer: lab\nDescription: kubelet, kubeadm and kubectl\n' "$1" >DEBIAN/control
printf '#!/bin/sh\nsystemctl daemon-reload\nsystemctl enable --quiet kubelet\nsystemctl try-restart kubelet\n' >DEBIAN/postinst
chmod 755 DEBIAN DEBIAN/postinst
cat >usr/lib/systemd/system/kubelet.service <<'END'
[Unit]
StartLimitIntervalSec=0
[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
END
cat >usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf <<'END'
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
END
dpkg-deb -Znone --build . ../kubernetes.deb >/dev/null
dpkg --force-unsafe-io --install ../kubernetes.deb >/dev/null
rm ../kubernetes.deb
