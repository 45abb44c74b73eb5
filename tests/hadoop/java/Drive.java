import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedExceptionAction;
import java.time.Instant;
import java.util.*;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ContainerManagementProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.*;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.impl.ContainerManagementProtocolProxy;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * An unmanaged ApplicationMaster on the stock client libraries, so that one script can drive any
 * NodeManager. Reads a JSON request a line and answers with a JSON line; drive.py is its client.
 */
public final class Drive {
  private record App(ApplicationId id, UserGroupInformation user, AMRMClient<ContainerRequest> rm, NMClient nm,
      NMTokenCache tokens) {}

  private final YarnConfiguration conf = new YarnConfiguration();
  private final YarnClient yarn = YarnClient.createYarnClient();
  private final Map<String, App> apps = new HashMap<>();
  private final Map<String, Container> containers = new HashMap<>();
  private int nextPriority;

  public static void main(String[] args) throws Exception {
    Drive drive = new Drive();
    drive.yarn.init(drive.conf);
    drive.yarn.start();
    ObjectMapper json = new ObjectMapper();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      Map<String, Object> reply;
      try {
        reply = Map.of("result", drive.answer(json.readTree(line)));
      } catch (Exception e) {
        reply = Map.of("error", (e.getCause() == null ? e : e.getCause()).toString());
      }
      System.out.write(json.writeValueAsBytes(reply));
      System.out.println();
    }
    System.exit(0);
  }

  private Object answer(JsonNode request) throws Exception {
    String op = request.get("op").asText();
    if (op.equals("submit")) return submit(request);
    if (op.equals("put")) return put(request);
    if (op.equals("remove")) return FileSystem.get(conf).delete(new Path(request.get("path").asText()), true);
    App app = apps.get(request.get("app").asText());
    Container container = containers.get(request.path("container").asText());
    return app.user.doAs((PrivilegedExceptionAction<Object>) () -> switch (op) {
      case "allocate" -> allocate(app, request);
      case "start" -> start(app, container, request);
      case "wait" -> await(app, container, request.get("timeout_s").asDouble());
      case "stop" -> {
        app.nm.stopContainer(container.getId(), container.getNodeId());
        yield true;
      }
      case "finish" -> {
        app.rm.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
        app.rm.stop();
        yield true;
      }
      case "node" -> container.getNodeId().toString();
      case "status" -> describe(app.nm.getContainerStatus(container.getId(), container.getNodeId()));
      case "completed" -> app.rm.allocate(0).getCompletedContainersStatuses().stream().map(Drive::describe).toList();
      case "localization" -> app.nm.getLocalizationStatuses(container.getId(), container.getNodeId()).stream()
          .map(s -> List.of(s.getResourceKey(), s.getLocalizationState(), Objects.toString(s.getDiagnostics(), "")))
          .toList();
      case "nm_token" -> {
        Token token = app.tokens.getToken(container.getNodeId().toString());
        yield List.of(base64(token.getIdentifier()), base64(token.getPassword()));
      }
      default -> {
        change(op, app, container, request);
        yield true;
      }
    });
  }

  /** The operations that have no result. */
  @SuppressWarnings("deprecation")
  private void change(String op, App app, Container container, JsonNode request) throws Exception {
    ContainerId id = container.getId();
    switch (op) {
      case "release" -> {
        app.rm.releaseAssignedContainer(id);
        app.rm.allocate(0);
      }
      case "signal" -> protocol(app, container).signalToContainer(
          SignalContainerRequest.newInstance(id, SignalContainerCommand.valueOf(request.get("command").asText())));
      case "localize" -> protocol(app, container).localize(ResourceLocalizationRequest.newInstance(id, resources(request)));
      case "reinitialize" -> protocol(app, container).reInitializeContainer(
          ReInitializeContainerRequest.newInstance(id, context(request), request.get("auto_commit").asBoolean()));
      case "restart" -> protocol(app, container).restartContainer(id);
      case "rollback" -> protocol(app, container).rollbackLastReInitialization(id);
      case "commit" -> protocol(app, container).commitLastReInitialization(id);
      case "ask_update" -> askUpdate(app, container, request);
      case "update" -> app.nm.updateContainerResource(container);
      case "increase" -> rethrow(protocol(app, container).increaseContainersResource(
          IncreaseContainersResourceRequest.newInstance(List.of(container.getContainerToken()))).getFailedRequests());
      case "stop_unchecked" -> rethrow(
          protocol(app, container).stopContainers(StopContainersRequest.newInstance(List.of(id))).getFailedRequests());
      case "start_unchecked" -> {
        Token token = container.getContainerToken();
        byte[] password = bytes(token.getPassword());
        if (request.path("wrong_password").asBoolean()) password[0] ^= 1;
        token = Token.newInstance(bytes(token.getIdentifier()), token.getKind(), password, token.getService());
        rethrow(protocol(app, container).startContainers(StartContainersRequest.newInstance(
            List.of(StartContainerRequest.newInstance(context(request), token)))).getFailedRequests());
      }
      default -> throw new IllegalArgumentException("unknown op " + op);
    }
  }

  /** The node itself, without the checks that NMClient makes before it calls. */
  private ContainerManagementProtocol protocol(App app, Container container) throws Exception {
    return new ContainerManagementProtocolProxy(conf, app.tokens)
        .getProxy(container.getNodeId().toString(), container.getId()).getContainerManagementProtocol();
  }

  private static void rethrow(Map<ContainerId, SerializedException> failures) throws Exception {
    for (SerializedException failure : failures.values()) throw (Exception) failure.deSerialize();
  }

  /** Gets a new token from the ResourceManager, without telling the node. */
  private void askUpdate(App app, Container container, JsonNode request) throws Exception {
    app.rm.requestContainerUpdate(container, UpdateContainerRequest.newInstance(container.getVersion(),
        container.getId(), ContainerUpdateType.valueOf(request.get("type").asText()),
        request.has("memory_mb") ? Resource.newInstance(request.get("memory_mb").asInt(), 1) : null,
        request.has("execution") ? ExecutionType.valueOf(request.get("execution").asText()) : null));
    for (long deadline = System.nanoTime() + 60_000_000_000L; System.nanoTime() < deadline; Thread.sleep(50)) {
      for (UpdatedContainer updated : app.rm.allocate(0).getUpdatedContainers()) {
        containers.put(container.getId().toString(), updated.getContainer());
        return;
      }
    }
    throw new IllegalStateException("no update in 60 s");
  }

  private static Map<String, Object> describe(ContainerStatus status) {
    return Map.of("id", status.getContainerId().toString(), "state", status.getState(),
        "sub_state", Objects.toString(status.getContainerSubState(), ""), "exit", status.getExitStatus(),
        "diagnostics", status.getDiagnostics(), "execution", status.getExecutionType(),
        "memory_mb", status.getCapability() == null ? 0 : status.getCapability().getMemorySize(),
        "host", Objects.toString(status.getHost(), ""),
        "ips", Objects.requireNonNullElse(status.getIPs(), List.of()));
  }

  private static byte[] bytes(ByteBuffer buffer) {
    byte[] bytes = new byte[buffer.remaining()];
    buffer.duplicate().get(bytes);
    return bytes;
  }

  private static String base64(ByteBuffer buffer) {
    return Base64.getEncoder().encodeToString(bytes(buffer));
  }

  private Object put(JsonNode request) throws Exception {
    FileSystem fs = FileSystem.get(conf);
    Path to = fs.makeQualified(new Path(request.get("path").asText()));
    fs.copyFromLocalFile(false, true, new Path(request.get("source").asText()), to);
    fs.setOwner(to, request.get("owner").asText(), null);
    if (request.hasNonNull("mode")) fs.setPermission(to, new FsPermission((short) request.get("mode").asInt()));
    FileStatus status = fs.getFileStatus(to);
    return Map.of("url", to.toUri().toASCIIString(), "size", status.getLen(), "timestamp", status.getModificationTime());
  }

  private static LogAggregationContext logContext(JsonNode logs) {
    return LogAggregationContext.newInstance(logs.path("include").textValue(), logs.path("exclude").textValue(),
        logs.path("rolled_include").textValue(), logs.path("rolled_exclude").textValue(),
        logs.path("policy").textValue(), logs.path("parameters").textValue());
  }

  private String submit(JsonNode request) throws Exception {
    UserGroupInformation user = UserGroupInformation.createRemoteUser(request.get("user").asText());
    return user.doAs((PrivilegedExceptionAction<String>) () -> {
      try (YarnClient client = YarnClient.createYarnClient()) {
        client.init(conf);
        client.start();
        ApplicationSubmissionContext context = client.createApplication().getApplicationSubmissionContext();
        context.setUnmanagedAM(true);
        if (request.has("logs")) context.setLogAggregationContext(logContext(request.get("logs")));
        context.setAMContainerSpec(ContainerLaunchContext.newInstance(null, null, null, null, null, null));
        ApplicationId id = client.submitApplication(context);
        while (client.getAMRMToken(id) == null) Thread.sleep(20);
        user.addToken(client.getAMRMToken(id));

        NMTokenCache tokens = new NMTokenCache();
        AMRMClient<ContainerRequest> rm = AMRMClient.createAMRMClient();
        rm.setNMTokenCache(tokens);
        rm.init(conf);
        rm.start();
        rm.registerApplicationMaster("localhost", -1, "");
        NMClient nm = NMClient.createNMClient();
        nm.setNMTokenCache(tokens);
        nm.init(conf);
        nm.start();
        apps.put(id.toString(), new App(id, user, rm, nm, tokens));
        return id.toString();
      }
    });
  }

  private List<String> allocate(App app, JsonNode request) throws Exception {
    int count = request.get("count").asInt();
    ContainerRequest ask = ContainerRequest.newBuilder()
        .capability(Resource.newInstance(request.get("memory_mb").asInt(), 1))
        .priority(Priority.newInstance(nextPriority++))
        .executionTypeRequest(ExecutionTypeRequest.newInstance(
            ExecutionType.valueOf(request.path("execution").asText("GUARANTEED")), true))
        .build();
    for (int i = 0; i < count; i++) app.rm.addContainerRequest(ask);
    List<String> ids = new ArrayList<>();
    for (long deadline = System.nanoTime() + 60_000_000_000L; ids.size() < count; Thread.sleep(50)) {
      if (System.nanoTime() > deadline) throw new IllegalStateException("no container in 60 s: is a healthy node registered?");
      for (Container container : app.rm.allocate(0).getAllocatedContainers()) {
        app.rm.removeContainerRequest(ask);
        containers.put(container.getId().toString(), container);
        ids.add(container.getId().toString());
      }
    }
    return ids;
  }

  private static Map<String, LocalResource> resources(JsonNode request) {
    Map<String, LocalResource> resources = new LinkedHashMap<>();
    request.path("resources").fields().forEachRemaining(entry -> {
      JsonNode r = entry.getValue();
      resources.put(entry.getKey(), LocalResource.newInstance(URL.fromURI(URI.create(r.get("url").asText())),
          LocalResourceType.valueOf(r.path("type").asText("FILE")),
          LocalResourceVisibility.valueOf(r.path("visibility").asText("APPLICATION")),
          r.get("size").asLong(), r.get("timestamp").asLong(), r.path("pattern").textValue()));
    });
    return resources;
  }

  private static ContainerLaunchContext context(JsonNode request) throws Exception {
    Map<String, ByteBuffer> services = new HashMap<>();
    request.path("services").forEach(name -> services.put(name.asText(), ByteBuffer.allocate(0)));
    request.path("service_data").fields().forEachRemaining(entry ->
        services.put(entry.getKey(), ByteBuffer.wrap(java.util.HexFormat.of().parseHex(entry.getValue().asText()))));
    Map<String, String> env = new LinkedHashMap<>();
    request.path("env").fields().forEachRemaining(entry -> env.put(entry.getKey(), entry.getValue().asText()));
    DataOutputBuffer tokens = new DataOutputBuffer();
    new Credentials().writeTokenStorageToStream(tokens);
    ContainerLaunchContext context = ContainerLaunchContext.newInstance(resources(request), env,
        List.of(request.get("command").asText()), services, ByteBuffer.wrap(tokens.getData(), 0, tokens.getLength()), null);
    if (request.has("retries")) {
      context.setContainerRetryContext(ContainerRetryContext.newInstance(
          ContainerRetryPolicy.RETRY_ON_ALL_ERRORS, null, request.get("retries").asInt(), 0));
    }
    return context;
  }

  /** Returns the wall-clock time at which the start request was sent. */
  private double start(App app, Container container, JsonNode request) throws Exception {
    ContainerLaunchContext context = context(request);
    double sent = now();
    app.nm.startContainer(container, context);
    return sent;
  }

  /** Polls the node more slowly as time passes, to keep the poll out of the timings. */
  private Object await(App app, Container container, double timeoutS) throws Exception {
    for (double begun = now(); ; Thread.sleep((long) Math.min(250, 20 + 200 * (now() - begun)))) {
      ContainerStatus status = app.nm.getContainerStatus(container.getId(), container.getNodeId());
      if (status.getState() == ContainerState.COMPLETE) return describe(status);
      if (now() - begun > timeoutS) throw new IllegalStateException(container.getId() + " is still running");
    }
  }

  private static double now() {
    Instant now = Instant.now();
    return now.getEpochSecond() + now.getNano() / 1e9;
  }
}
