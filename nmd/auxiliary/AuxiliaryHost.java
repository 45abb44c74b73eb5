import java.io.BufferedReader;
import java.io.File;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.util.ApplicationClassLoader;
import org.apache.hadoop.util.DiskChecker;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.ApplicationTerminationContext;
import org.apache.hadoop.yarn.server.api.AuxiliaryLocalPathHandler;
import org.apache.hadoop.yarn.server.api.AuxiliaryService;
import org.apache.hadoop.yarn.server.api.ContainerInitializationContext;
import org.apache.hadoop.yarn.server.api.ContainerTerminationContext;
import org.apache.hadoop.yarn.server.api.ContainerType;

/**
 * Runs auxiliary services for nmd, in Java 8 or later. Arguments: the recovery directory or "", the local dirs
 * with commas between, and the services' names.
 *
 * <p>Standard input is a socket that carries lines both ways, with a space between words. USER and DATA are base64.
 *
 * <pre>
 * from nmd: application-init SERVICE APPLICATION USER DATA
 *           application-stop APPLICATION
 *           container-init CONTAINER USER MEMORY_MB VCORES TYPE, and the same for container-stop
 * to nmd:   metadata SERVICE DATA, for each service, and then: ready
 *           stopped APPLICATION
 * </pre>
 */
public final class AuxiliaryHost {
    private final Map<String, Hosted> services = new LinkedHashMap<>();
    private final PrintStream nmd = new PrintStream(new FileOutputStream(FileDescriptor.in), true);

    /** A service, with the class loader that its threads must see. */
    private static final class Hosted {
        final String name;
        final ClassLoader loader;
        final AuxiliaryService service;

        Hosted(String name, Configuration conf) throws IOException, ClassNotFoundException {
            String prefix = YarnConfiguration.NM_AUX_SERVICES + "." + name;
            String classpath = conf.getTrimmed(prefix + ".classpath", "");
            List<String> shared = Arrays.asList(conf.getTrimmedStrings(prefix + ".system-classes"));
            ClassLoader own = AuxiliaryHost.class.getClassLoader();

            this.name = name;
            loader = classpath.isEmpty() ? own : new ApplicationClassLoader(classpath, own, shared);
            conf.setClassLoader(loader);
            Thread.currentThread().setContextClassLoader(loader);
            Class<?> type = Class.forName(conf.getTrimmed(prefix + ".class"), true, loader);
            service = ReflectionUtils.newInstance(type.asSubclass(AuxiliaryService.class), conf);
        }

        /** As in the NodeManager, a service that fails at one event keeps running. */
        void tell(String event, Consumer<AuxiliaryService> action) {
            Thread.currentThread().setContextClassLoader(loader);
            try {
                action.accept(service);
            } catch (Throwable failure) {
                System.err.println("the auxiliary service " + name + " failed at " + event);
                failure.printStackTrace();
            }
        }
    }

    private static final class LocalPaths implements AuxiliaryLocalPathHandler {
        private final List<String> dirs;

        LocalPaths(List<String> dirs) {
            this.dirs = dirs;
        }

        @Override
        public List<Path> getAllLocalPathsForRead(String path) {
            List<Path> found = new ArrayList<>();
            for (String dir : dirs) {
                File file = new File(dir, path);
                if (file.exists()) {
                    found.add(new Path(file.getPath()));
                }
            }
            return found;
        }

        @Override
        public Path getLocalPathForRead(String path) throws IOException {
            return getAllLocalPathsForRead(path).stream().findFirst().orElseThrow(
                () -> new DiskChecker.DiskErrorException("Could not find " + path + " in any local directory"));
        }

        @Override
        public Path getLocalPathForWrite(String path) throws IOException {
            return getLocalPathForWrite(path, 0);
        }

        @Override
        public Path getLocalPathForWrite(String path, long size) throws IOException {
            List<String> roomiest = new ArrayList<>(dirs);
            roomiest.sort(Comparator.comparingLong(dir -> -new File(dir).getUsableSpace()));
            for (String dir : roomiest) {
                File file = new File(dir, path);
                File parent = file.getParentFile();
                if ((parent.mkdirs() || parent.canWrite()) && parent.getUsableSpace() >= size) {
                    return new Path(file.getPath());
                }
            }
            throw new DiskChecker.DiskErrorException("Could not find any valid local directory for " + path);
        }
    }

    private void start(String name, Configuration site, String recoveryDir, LocalPaths paths) throws Exception {
        Configuration conf = new YarnConfiguration(site);
        Hosted hosted = new Hosted(name, conf);

        hosted.service.setAuxiliaryLocalPathHandler(paths);
        if (!recoveryDir.isEmpty()) {
            String dir = Files.createDirectories(Paths.get(recoveryDir, name)).toString();
            hosted.service.setRecoveryPath(new Path(dir));
        }
        hosted.service.init(conf);
        hosted.service.start();
        services.put(name, hosted);

        ByteBuffer metadata = hosted.service.getMetaData();
        ByteBuffer encoded = Base64.getEncoder().encode(metadata == null ? ByteBuffer.allocate(0) : metadata.duplicate());
        nmd.println("metadata " + name + " " + StandardCharsets.US_ASCII.decode(encoded));
    }

    private void tellAll(String event, Consumer<AuxiliaryService> action) {
        services.values().forEach(hosted -> hosted.tell(event, action));
    }

    private static String decode(String word) {
        return new String(Base64.getDecoder().decode(word), StandardCharsets.UTF_8);
    }

    private static void containerEvent(AuxiliaryService service, String[] words) {
        ContainerId id = ContainerId.fromString(words[1]);
        Resource size = Resource.newInstance(Long.parseLong(words[3]), Integer.parseInt(words[4]));
        ContainerType type = ContainerType.valueOf(words[5]);

        if (words[0].equals("container-init")) {
            service.initializeContainer(new ContainerInitializationContext(decode(words[2]), id, size, type));
        } else {
            service.stopContainer(new ContainerTerminationContext(decode(words[2]), id, size, type));
        }
    }

    private void handle(String[] words) {
        String event = words[0];

        if (event.equals("application-init")) {
            services.get(words[1]).tell(event, service -> service.initializeApplication(
                new ApplicationInitializationContext(decode(words[3]), ApplicationId.fromString(words[2]),
                    ByteBuffer.wrap(Base64.getDecoder().decode(words[4])))));
        } else if (event.equals("application-stop")) {
            tellAll(event, service -> service.stopApplication(
                new ApplicationTerminationContext(ApplicationId.fromString(words[1]))));
            nmd.println("stopped " + words[1]);
        } else {
            tellAll(event, service -> containerEvent(service, words));
        }
    }

    /** Most services need no login, so a keytab that only root can read is no reason to fail. */
    private static void logIn(Configuration site) {
        try {
            SecurityUtil.login(site, YarnConfiguration.NM_KEYTAB, YarnConfiguration.NM_PRINCIPAL);
        } catch (IOException failure) {
            System.err.println("auxiliary services run without a Kerberos login: " + failure.getMessage());
        }
    }

    private void run(String[] arguments) throws Exception {
        Configuration site = new YarnConfiguration();
        LocalPaths paths = new LocalPaths(Arrays.asList(arguments[1].split(",")));
        BufferedReader events = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));

        logIn(site);
        DefaultMetricsSystem.initialize("NodeManager");
        for (String name : Arrays.copyOfRange(arguments, 2, arguments.length)) {
            start(name, site, arguments[0], paths);
        }
        nmd.println("ready");
        for (String line = events.readLine(); line != null; line = events.readLine()) {
            handle(line.split(" ", -1));
        }
        tellAll("stop", AuxiliaryService::stop);
    }

    public static void main(String[] arguments) {
        try {
            new AuxiliaryHost().run(arguments);
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }
}
