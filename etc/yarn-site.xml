<?xml version="1.0"?>
<!-- A sample. On an existing cluster keep your own file, add nmd.user to it, and run nmctl doctor. -->
<configuration>
  <!-- The account that containers run as: the one that ran the stock NodeManager. -->
  <property><name>nmd.user</name><value>yarn</value></property>

  <!-- Without a ResourceManager the node stands alone, and runs what nmctl run gives it. -->
  <!-- <property><name>yarn.resourcemanager.hostname</name><value>rm.example.com</value></property> -->

  <!-- One directory on each disk. locfs mounts itself on them. -->
  <property><name>yarn.nodemanager.local-dirs</name><value>/var/lib/nmd/local</value></property>
  <property><name>yarn.nodemanager.log-dirs</name><value>/var/log/nmd/containers</value></property>
  <property><name>yarn.nodemanager.localizer.cache.target-size-mb</name><value>10240</value></property>

  <!-- Containers survive a restart of nmd. That needs a fixed port. -->
  <property><name>yarn.nodemanager.recovery.enabled</name><value>true</value></property>
  <property><name>yarn.nodemanager.recovery.supervised</name><value>true</value></property>
  <property><name>yarn.nodemanager.recovery.dir</name><value>/var/lib/nmd/state</value></property>
  <property><name>yarn.nodemanager.address</name><value>0.0.0.0:8041</value></property>

  <property><name>yarn.nodemanager.aux-services</name><value>mapreduce_shuffle</value></property>

  <!-- prefetch starts a container at once and fills the cache behind it. Also: on-demand, eager. -->
  <property><name>locfs.policy</name><value>prefetch</value></property>
</configuration>
