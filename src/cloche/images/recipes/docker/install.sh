# What the docker image adds to the default one.
usermod --append --groups docker user
# The agent puts these straight on the disk: an overlay can't be another overlay's upper layer.
mkdir -p /var/lib/docker /var/lib/containerd
