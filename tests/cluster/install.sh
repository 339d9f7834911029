#!/usr/bin/env bash
# Unpacks Kubernetes and a container runtime into .tools, and installs nothing on the system.
set -euo pipefail
cd "$(dirname "$0")"
[[ -e .tools/complete ]] && exit

rm -rf .tools
micromamba create --yes --quiet --prefix "$PWD/.tools/conda" --channel conda-forge \
    kubernetes-{server,node,client}=1.34.3 etcd runc
cd .tools
apt-get update -qq
apt-get download -qq busybox-static containerd containernetworking-plugins
for package in ./*.deb; do
    dpkg-deb --extract "$package" debian
done
touch complete
