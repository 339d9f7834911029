#!/usr/bin/env bash
# Unpacks Kubernetes, a container runtime and an image builder into .tools, and installs nothing on the system.
set -euo pipefail
cd "$(dirname "$0")"
cmp --silent install.sh .tools/complete && exit

rm -rf .tools
micromamba create --yes --quiet --prefix "$PWD/.tools/conda" --channel conda-forge \
    kubernetes-{server,node,client}=1.34.3 etcd runc
cd .tools
apt-get update -qq
apt-get download -qq busybox-static containerd containernetworking-plugins \
    buildah libgpgme11 libsubid4
for package in ./*.deb; do
    dpkg-deb --extract "$package" debian
done
cp ../install.sh complete
