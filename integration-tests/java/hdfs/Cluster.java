import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** A NameNode and a DataNode in one JVM, which ends when its input does. */
public final class Cluster {
    private Cluster() {}

    public static void main(String[] arguments) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        DefaultMetricsSystem.setMiniClusterMode(true);
        NameNode.format(new HdfsConfiguration());
        NameNode names = NameNode.createNameNode(new String[0], new HdfsConfiguration());
        DataNode data = DataNode.createDataNode(new String[0], new HdfsConfiguration());
        while (!data.isDatanodeFullyStarted() || names.getNamesystem().getNumLiveDataNodes() == 0) {
            Thread.sleep(20);
        }
        System.out.println("ready");
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }
}
