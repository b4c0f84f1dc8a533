package agent

import (
	"reflect"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/mesh/ledger"
)

// abilities lists, for each of the hub's proxies, the abilities that the object behind it may have. Only their methods
// can be called. A test fails if the package connector has an ability that is missing here, or a proxy lacks its
// methods.
var abilities = map[reflect.Type][]reflect.Type{
	reflect.TypeFor[source](): {
		reflect.TypeFor[connector.Source](),
		reflect.TypeFor[connector.Querier](),
		reflect.TypeFor[connector.Versioned](),
		reflect.TypeFor[connector.Selector](),
		reflect.TypeFor[connector.Log](),
		reflect.TypeFor[connector.RenameLog](),
		reflect.TypeFor[connector.Recording](),
		reflect.TypeFor[connector.Aligner](),
		reflect.TypeFor[connector.RetentionGauge](),
		reflect.TypeFor[connector.Subscriber](),
		reflect.TypeFor[connector.EndEstimator](),
		reflect.TypeFor[connector.Migrator](),
		reflect.TypeFor[connector.Tapper](),
		reflect.TypeFor[connector.SchemaSource](),
		reflect.TypeFor[connector.SchemaEditor](),
		reflect.TypeFor[connector.ClaimedEditor](),
		reflect.TypeFor[connector.LargeObjectStore](),
	},
	reflect.TypeFor[*snapshot](): {
		reflect.TypeFor[connector.Snapshot](),
		reflect.TypeFor[connector.LogSnapshot](),
		reflect.TypeFor[connector.LateSnapshot](),
		reflect.TypeFor[connector.Fetcher](),
		reflect.TypeFor[connector.Hasher](),
		reflect.TypeFor[connector.RawScanner](),
		reflect.TypeFor[connector.Dated](),
	},
	reflect.TypeFor[*target](): {
		reflect.TypeFor[connector.Target](),
		reflect.TypeFor[connector.StateStore](),
		reflect.TypeFor[connector.Applier](),
		reflect.TypeFor[connector.RequestQueue](),
		reflect.TypeFor[connector.DeadLetterStore](),
		reflect.TypeFor[connector.Heartbeater](),
		reflect.TypeFor[connector.LockWatcher](),
		reflect.TypeFor[connector.RowIndexer](),
		reflect.TypeFor[connector.ExclusiveFile](),
		reflect.TypeFor[connector.SchemaMemory](),
		reflect.TypeFor[connector.Renamer](),
		reflect.TypeFor[connector.RangeWriter](),
		reflect.TypeFor[ledger.Store](),
	},
	reflect.TypeFor[loader](): {
		reflect.TypeFor[connector.Loader](),
		reflect.TypeFor[connector.RawLoader](),
		reflect.TypeFor[connector.GroupLoader](),
	},
}

// abilitiesOf lists the abilities that an object has.
func abilitiesOf(object closer) (has []reflect.Type) {
	for _, all := range abilities {
		for _, ability := range all {
			if reflect.TypeOf(object).Implements(ability) {
				has = append(has, ability)
			}
		}
	}
	return has
}
