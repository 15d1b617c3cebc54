import okhttp3.mockwebserver.Dispatcher;
import okhttp3.mockwebserver.MockResponse;
import okhttp3.mockwebserver.MockWebServer;
import okhttp3.mockwebserver.RecordedRequest;

import org.apache.paimon.Snapshot;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.catalog.TableMetadata;
import org.apache.paimon.rest.RESTApi;
import org.apache.paimon.rest.RESTCatalogServer;
import org.apache.paimon.rest.auth.BearTokenAuthProvider;
import org.apache.paimon.rest.requests.CreateBranchRequest;
import org.apache.paimon.rest.requests.RenameTableRequest;
import org.apache.paimon.rest.responses.ConfigResponse;
import org.apache.paimon.table.FileStoreTable;

import java.io.IOException;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.Map;

import javax.net.ServerSocketFactory;

/**
 * The REST catalog server of Paimon's own tests, until standard input closes. Its arguments are a
 * folder, a token and a warehouse name, and it prints its port.
 *
 * <p>That server is not safe for threads, so requests take turns. It also forgets to update its
 * records for a rename, a new branch and a dropped database, which is made up for here.
 */
public final class RestServer extends Dispatcher {
    private static final List<String> TABLE_RECORDS =
            List.of("tableMetadataStore", "tableLatestSnapshotStore", "viewStore");

    private final RESTCatalogServer paimon;
    private final Dispatcher original;

    private RestServer(RESTCatalogServer paimon, Dispatcher original) {
        this.paimon = paimon;
        this.original = original;
    }

    public static void main(String[] args) throws Exception {
        ConfigResponse config = new ConfigResponse(Map.of("prefix", "paimon"), Map.of());
        RESTCatalogServer paimon =
                new RESTCatalogServer(args[0], new BearTokenAuthProvider(args[1]), config, args[2]);
        MockWebServer http = (MockWebServer) field(paimon, "server");
        http.setDispatcher(new RestServer(paimon, http.getDispatcher()));
        http.setServerSocketFactory(new PromptSockets());
        http.start(InetAddress.getByName("127.0.0.1"), 0);
        System.out.println(http.getPort());
        System.setOut(System.err);
        System.in.readAllBytes();
        System.exit(0);
    }

    @Override
    public synchronized MockResponse dispatch(RecordedRequest request) {
        try {
            String body = request.getBody().copy().readUtf8();
            MockResponse response = original.dispatch(request);
            if (request.getMethod().equals("POST") && response.getStatus().contains("200")) {
                afterPost(request.getRequestUrl().pathSegments(), body);
            }
            List<String> path = request.getRequestUrl().pathSegments();
            if (request.getMethod().equals("DELETE") && path.size() == 4) {
                for (String store : TABLE_RECORDS) {
                    records(store).keySet().removeIf(name -> name.startsWith(path.get(3) + "."));
                }
            }
            return response;
        } catch (Exception e) {
            e.printStackTrace();
            return new MockResponse().setResponseCode(500);
        }
    }

    private void afterPost(List<String> path, String body) throws Exception {
        if (path.equals(List.of("v1", "paimon", "tables", "rename"))) {
            RenameTableRequest rename = RESTApi.fromJson(body, RenameTableRequest.class);
            records("tableLatestSnapshotStore").remove(rename.getSource().getFullName());
            recordFromFiles(rename.getDestination());
        } else if (path.size() == 7 && path.get(6).equals("branches")) {
            String branch = RESTApi.fromJson(body, CreateBranchRequest.class).branch();
            recordFromFiles(new Identifier(path.get(3), path.get(5), branch));
        }
    }

    private void recordFromFiles(Identifier name) throws Exception {
        FileStoreTable table = (FileStoreTable) ((Catalog) field(paimon, "catalog")).getTable(name);
        Map<String, Object> tables = records("tableMetadataStore");
        String id = ((TableMetadata) tables.get(name.getFullName())).uuid();
        tables.put(name.getFullName(), new TableMetadata(table.schema(), false, id));
        records("tableLatestSnapshotStore").remove(name.getFullName());
        Snapshot latest = table.snapshotManager().latestSnapshotFromFileSystem();
        if (latest != null) {
            paimon.setTableSnapshot(name, latest, 0, 0, 0, 0);
        }
    }

    @SuppressWarnings("unchecked")
    private Map<String, Object> records(String name) throws ReflectiveOperationException {
        return (Map<String, Object>) field(paimon, name);
    }

    private static Object field(Object owner, String name) throws ReflectiveOperationException {
        Field field = owner.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return field.get(owner);
    }

    /** Without TCP_NODELAY, each answer's body would wait 40 ms behind its headers. */
    private static final class PromptSockets extends ServerSocketFactory {
        @Override
        public ServerSocket createServerSocket() throws IOException {
            return new ServerSocket() {
                @Override
                public Socket accept() throws IOException {
                    Socket socket = super.accept();
                    socket.setTcpNoDelay(true);
                    return socket;
                }
            };
        }

        @Override
        public ServerSocket createServerSocket(int port) {
            throw new UnsupportedOperationException();
        }

        @Override
        public ServerSocket createServerSocket(int port, int backlog) {
            throw new UnsupportedOperationException();
        }

        @Override
        public ServerSocket createServerSocket(int port, int backlog, InetAddress address) {
            throw new UnsupportedOperationException();
        }
    }
}
