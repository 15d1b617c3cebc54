import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.api.MetaException;

import java.lang.reflect.Method;

/**
 * Hive 4.0 on embedded Derby stalls for minutes when calls about locks overlap: one holds Derby's
 * rows and waits for Hive's mutex, and another the reverse. Other databases have no such mutex.
 */
public final class OneCallAtATime extends RetryingHMSHandler {
    public OneCallAtATime(Configuration conf, IHMSHandler handler, boolean local)
            throws MetaException {
        super(conf, handler, local);
    }

    @Override
    public synchronized Object invoke(Object proxy, Method method, Object[] arguments)
            throws Throwable {
        return super.invoke(proxy, method, arguments);
    }
}
