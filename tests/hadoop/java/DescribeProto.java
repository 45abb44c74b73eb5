// Prints the protobuf definitions compiled into Hadoop's jars.
//
//   cluster proto NAME...      messages, enums or services
//   cluster proto --list       every name, with its file
//   cluster proto --set FILE   one FileDescriptorSet, imports first
//
// NAME is a full name or any dotted tail of one. Exit: 0 done, 1 failure, 2 bad usage.

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.hadoop.thirdparty.protobuf.DescriptorProtos.FieldDescriptorProto;
import org.apache.hadoop.thirdparty.protobuf.DescriptorProtos.FileDescriptorSet;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.Descriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.EnumDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FieldDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FileDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.GenericDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.ServiceDescriptor;

public class DescribeProto {
    // Generated classes under org.apache.hadoop. The files they import come along.
    private static final List<String> ROOTS = List.of(
        "ipc.protobuf.RpcHeaderProtos",
        "ipc.protobuf.IpcConnectionContextProtos",
        "ipc.protobuf.ProtobufRpcEngine2Protos",
        "ipc.protobuf.ProtocolInfoProtos",
        "security.proto.SecurityProtos",
        "ha.proto.HAServiceProtocolProtos",
        "yarn.proto.YarnSecurityTokenProtos",
        "yarn.proto.ContainerManagementProtocol",
        "yarn.proto.ResourceTracker",
        "yarn.proto.ApplicationClientProtocol",
        "yarn.proto.ApplicationMasterProtocol",
        "yarn.proto.CollectorNodemanagerProtocol",
        "yarn.proto.LocalizationProtocol",
        "yarn.proto.YarnServerNodemanagerRecoveryProtos",
        "hdfs.protocol.proto.ClientNamenodeProtocolProtos",
        "hdfs.protocol.proto.ClientDatanodeProtocolProtos",
        "hdfs.protocol.proto.DataTransferProtos");

    public static void main(String[] args) {
        try {
            System.exit(run(args));
        } catch (IOException | ReflectiveOperationException e) {
            System.err.println("DescribeProto: " + e);
            System.exit(1);
        }
    }

    private static int run(String[] args) throws IOException, ReflectiveOperationException {
        if (args.length == 2 && args[0].equals("--set")) {
            FileDescriptorSet.Builder set = FileDescriptorSet.newBuilder();
            loadFiles().forEach(file -> set.addFile(file.toProto()));
            Files.write(Path.of(args[1]), set.build().toByteArray());
            return 0;
        }
        if (args.length == 1 && args[0].equals("--list")) {
            definitions(loadFiles()).forEach(
                found -> System.out.println(found.getFullName() + "\t" + found.getFile().getName()));
            return 0;
        }
        if (args.length == 0 || Arrays.stream(args).anyMatch(arg -> arg.startsWith("-"))) {
            System.err.println("usage: cluster proto NAME... | --list | --set FILE");
            return 2;
        }
        return describe(args, definitions(loadFiles()));
    }

    private static Collection<FileDescriptor> loadFiles() throws ReflectiveOperationException {
        Set<FileDescriptor> files = new LinkedHashSet<>();
        for (String root : ROOTS) {
            Class<?> generated = Class.forName("org.apache.hadoop." + root);
            addAfterImports((FileDescriptor) generated.getMethod("getDescriptor").invoke(null), files);
        }
        return files;
    }

    private static void addAfterImports(FileDescriptor file, Set<FileDescriptor> files) {
        file.getDependencies().forEach(imported -> addAfterImports(imported, files));
        files.add(file);
    }

    private static List<GenericDescriptor> definitions(Collection<FileDescriptor> files) {
        return files.stream()
            .flatMap(file -> Stream.concat(
                withNested(file.getMessageTypes(), file.getEnumTypes()), file.getServices().stream()))
            .toList();
    }

    private static Stream<GenericDescriptor> withNested(List<Descriptor> messages, List<EnumDescriptor> enums) {
        Stream<GenericDescriptor> nested =
            messages.stream().flatMap(message -> withNested(message.getNestedTypes(), message.getEnumTypes()));
        return Stream.concat(Stream.concat(messages.stream(), enums.stream()), nested);
    }

    private static int describe(String[] names, List<GenericDescriptor> all) {
        int status = 0;
        for (String name : names) {
            List<GenericDescriptor> matches =
                all.stream().filter(found -> ("." + found.getFullName()).endsWith("." + name)).toList();
            if (matches.isEmpty()) {
                System.err.println("DescribeProto: nothing is named " + name + " (try --list)");
                status = 1;
            }
            matches.forEach(DescribeProto::print);
        }
        return status;
    }

    private static void print(GenericDescriptor definition) {
        String title = definition.getFullName() + "  (" + definition.getFile().getName() + ")";
        if (definition instanceof Descriptor message) {
            System.out.println("message " + title);
            message.getFields().forEach(DescribeProto::printField);
        } else if (definition instanceof EnumDescriptor enumeration) {
            System.out.println("enum " + title);
            enumeration.getValues().forEach(
                value -> System.out.printf("%4d %s%n", value.getNumber(), value.getName()));
        } else if (definition instanceof ServiceDescriptor service) {
            System.out.println("service " + title);
            service.getMethods().forEach(method -> System.out.printf("  %s(%s) -> %s%n",
                method.getName(), method.getInputType().getName(), method.getOutputType().getName()));
        }
    }

    private static void printField(FieldDescriptor field) {
        FieldDescriptorProto proto = field.toProto();
        String label = field.isRepeated() ? "repeated" : field.isRequired() ? "required" : "optional";
        String type = switch (field.getJavaType()) {
            case MESSAGE -> field.getMessageType().getFullName();
            case ENUM -> field.getEnumType().getFullName();
            default -> field.getType().name().toLowerCase(Locale.ROOT);
        };
        System.out.printf("%4d %s %s %s%s%s%n", field.getNumber(), label, type, field.getName(),
            proto.hasDefaultValue() ? " [default = " + proto.getDefaultValue() + "]" : "",
            field.isPacked() ? " [packed]" : "");
    }
}
