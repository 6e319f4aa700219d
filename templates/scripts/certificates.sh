#!/bin/sh
# Print "PATH BASE64" for each certificate file and kubeconfig on this host, never a key.
# BASE64 is "-" for a kubeconfig that logs in without a certificate, and empty for a file that holds none.
. ./lib.sh
# One file that cannot be read must not hide the others.
set +e
certificates() { sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' | sed '/PRIVATE KEY/,/END /d' | base64 -w0; }

{
	[ ! -d /etc/kubernetes/pki ] || find /etc/kubernetes/pki/ -name '*.crt' ! -type d
	printf '%s\n' "$(serving_certificate)" /var/lib/kubelet/pki/kubelet-client-current.pem /etc/installer/registry/tls.crt /etc/installer/vip/ca.crt
} | while IFS= read -r file; do
	if [ -e "$file" ] || [ -L "$file" ]; then printf '%s %s\n' "$file" "$(certificates <"$file")"; fi
done

field() { sed -n "s/^[ -]*$1: *//p" "$2" | head -n 1 | tr -d "\"'\r"; }
for file in /etc/kubernetes/*.conf; do
	[ -f "$file" ] || continue
	embedded=$(field client-certificate-data "$file") named=$(field client-certificate "$file")
	if [ -n "$embedded" ]; then
		found=$(printf %s "$embedded" | base64 -d | certificates)
	elif [ -n "$named" ]; then
		found=$(cd /etc/kubernetes && certificates <"$named") || found=
	elif grep -q '^users:' "$file"; then
		found=-
	else
		found=
	fi
	printf '%s %s\n' "$file" "$found"
done
