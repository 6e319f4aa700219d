#!/bin/sh
# Print "PATH BASE64" for each certificate that expires on this host, never a key.
for file in /etc/kubernetes/pki/*.crt /etc/kubernetes/pki/etcd/*.crt /etc/kubernetes/pki/external-etcd/*.crt \
	/var/lib/kubelet/pki/kubelet.crt /var/lib/kubelet/pki/kubelet-client-current.pem; do
	[ ! -f "$file" ] || echo "$file $(sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$file" | base64 -w0)"
done
for file in /etc/kubernetes/*.conf; do
	[ ! -f "$file" ] || sed -n "s|^ *client-certificate-data: *|$file |p" "$file"
done
