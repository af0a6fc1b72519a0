"""The launcher of local nodes with real devices."""

from rfcapture.drivers import make_driver
from rfcapture.node.jobs import Node
from rfcapture.node.local import fork_nodes
from rfsync import Clock

if __name__ == "__main__":
    fork_nodes(lambda name, folder: Node(folder, make_driver, Clock()))
